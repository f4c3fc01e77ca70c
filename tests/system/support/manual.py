"""The examples in the README and the docs, so that tests run the very text that users copy."""

import re
import shlex

from harness import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


def block(page, language, holding):
    """The one block that holds this text."""
    (text,) = (text for text in blocks(page, language) if holding in text)
    return text


def commands(text):
    """The arguments of each `eligo` command among these lines of shell."""
    return [shlex.split(line) for line in re.findall(r"^(?:tools/)?eligo (.*)", text, re.M)]


def write_files(page, folder):
    """Saves each block whose first line is a comment with a file's name."""
    pattern = r"^```\w+\n# (\w+\.\w+)\n(.*?)^```$"
    for name, text in re.findall(pattern, (ROOT / page).read_text(), re.M | re.S):
        (folder / name).write_text(text)
