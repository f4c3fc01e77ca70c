"""The rules of the source tree (docs/architecture.md)."""

import graphlib
import re

from harness import ROOT

PARTS = ("core", "server", "worker", "client", "cli")


def includes():
    """For each folder, the other folders whose headers it includes."""
    graph = {}
    for part in PARTS:
        for path in [*ROOT.glob(f"{part}/**/*.h"), *ROOT.glob(f"{part}/**/*.cc")]:
            folder = str(path.parent.relative_to(ROOT))
            names = re.findall(r'^#include "(.+)/[^/]+"', path.read_text(), re.MULTILINE)
            ours = {name for name in names if name.split("/")[0] in PARTS}
            graph.setdefault(folder, set()).update(ours - {folder})
    return graph


def test_no_folders_include_each_other_even_by_way_of_others():
    order = list(graphlib.TopologicalSorter(includes()).static_order())
    assert order.index("core/base") < order.index("worker/rollout") < order.index("cli")


def test_the_server_the_worker_and_the_client_share_only_the_core():
    for folder, others in includes().items():
        part = folder.split("/")[0]
        assert part == "cli" or {other.split("/")[0] for other in others} <= {part, "core"}


def test_one_folder_chooses_among_the_algorithms():
    for folder, others in includes().items():
        if any(other.startswith("worker/algorithms/") for other in others):
            assert folder == "worker/algorithms"
