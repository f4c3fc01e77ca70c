"""Checks the notices that deploy/notices/notices.py gathers."""

import json
import subprocess
from pathlib import Path

from harness import ROOT


def toolchain():
    script = 'source tools/toolchain.sh; with_torch=OFF; use_toolchain; echo "$ELIGO_TOOLCHAIN"'
    return Path(subprocess.check_output(["bash", "-ec", script], cwd=ROOT, text=True).strip())


def owners(prefix):
    """The package of each file that conda installed there."""
    records = [json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json")]
    return {name: record["name"] for record in records for name in record["files"]}


def check_notices(folder, packages):
    """Each of these has its notice there, and so have the libraries that are only headers."""

    def text(name):
        paths = (folder / name).rglob("*")
        return "".join(path.read_text(errors="replace") for path in paths if path.is_file())

    index = json.loads((folder / "index.json").read_text())
    assert {"cli11", "libgrpc", "libsqlite", "nlohmann_json", *packages} - set(index) == set()
    assert [name for name in index if not text(name).strip()] == ["libsqlite"]
    assert index["libsqlite"]["license"] == "blessing"
    assert "Apache License" in text("libgrpc") and "Niels Lohmann" in text("nlohmann_json")
    for name in ("libgcc", "libstdcxx"):
        assert "GCC RUNTIME LIBRARY EXCEPTION" in text(name)
        assert "Conveying Non-Source Forms" in text(name)  # A heading of the GPL, version 3.
