"""The notices for the built program. tests/packaging checks those of the wheel and the image."""

import json
import re

import pytest
from harness import BIN, ROOT, SANITIZED
from noticed import check_notices, toolchain


@pytest.fixture
def notices(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "deploy/notices")
    import notices

    return notices


@pytest.mark.skipif(SANITIZED, reason="the sanitizer's library is never shipped")
def test_every_library_that_the_program_is_built_with_has_one(notices, tmp_path):
    notices.write(tmp_path, toolchain(), notices.linked_by(BIN / "eligo", toolchain()))
    pinned = set(re.findall(r"- (\S+?)=", (ROOT / "environment.yml").read_text()))
    tools = {"gxx_linux-64", "sysroot_linux-64", "cmake", "ninja", "ccache", "mold"}
    for_tests = {"gtest", "gmock", "rapidcheck"}
    indirect = {"c-ares", "libabseil", "libprotobuf", "libre2-11"}
    check_notices(tmp_path, pinned - tools - for_tests | indirect)
    assert tools.isdisjoint(json.loads((tmp_path / "index.json").read_text()))


@pytest.mark.parametrize(
    ("info", "error"), [(".", "libnew has no text of its licence, MIT"), ("gone", "build again")]
)
def test_a_package_without_its_text_stops_the_build(notices, tmp_path, info, error):
    package = notices.Package("libnew", "1", "0", "MIT", tmp_path, ["lib/new.so"], tmp_path / info)
    with pytest.raises(SystemExit, match=error):
        notices.write(tmp_path / "notices", toolchain(), [package])
