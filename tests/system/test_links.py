"""Every link in the manual leads to a file, and to a heading if it names one."""

import re

import pytest
from harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    targets = re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", re.sub(r"`.*?`", "", prose(page)))
    return [((page.parent / (path or page.name)).resolve(), anchor) for path, anchor in targets]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_resolve(page):
    assert [path for path, _ in links(page) if not path.exists()] == []
    assert [(path, name) for path, name in links(page) if name and name not in anchors(path)] == []


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()
