"""Gathers the notices of the conda packages that a wheel or an image bundles.

    notices.py FOLDER TOOLCHAIN PREFIX     for everything that is installed in PREFIX

FOLDER gets a folder for each package, with its licence texts, and an index.json.
"""

import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# These are only headers, so they are in the program although no file of theirs is beside it.
COMPILED_IN = ("cli11", "nlohmann_json")

# Packages that lack their licence's text, with a package that has it and its path there.
TEXT_ELSEWHERE = {
    "libfreetype6": ("freetype", "**/*"),
    "libgcc": ("ld_impl_linux-64", "COPYING3"),
    "libstdcxx": ("ld_impl_linux-64", "COPYING3"),
}

# SQLite is in the public domain. This is the SPDX name for that, and there is no text to pass on.
PUBLIC_DOMAIN = "blessing"


@dataclass
class Package:
    name: str
    version: str
    build: str
    licence: str
    prefix: Path
    files: list[str]
    info: Path  # The package's metadata, which stays in the conda client's cache.

    def texts(self, pattern: str = "**/*") -> dict[Path, Path]:
        """The licence texts in its metadata, by their paths within it."""
        if not self.info.is_dir():
            raise SystemExit(
                f"eligo: {self.info} is gone from the package cache, and with it the licence of "
                f"{self.name}; delete {self.prefix} and build again"
            )
        folder = self.info / "licenses"
        return {path.relative_to(folder): path for path in folder.glob(pattern) if path.is_file()}


def installed(prefix: Path) -> dict[str, Package]:
    records = (json.loads(path.read_bytes()) for path in prefix.glob("conda-meta/*.json"))
    return {
        record["name"]: Package(
            name=record["name"],
            version=record["version"],
            build=record["build"],
            licence=record["license"],
            prefix=prefix,
            files=record["files"],
            info=Path(record["link"]["source"], "info"),
        )
        for record in records
    }


def texts_of(package: Package, others: dict[str, Package]) -> dict[Path, Path]:
    texts = package.texts()
    for name in package.files:
        if name.startswith("share/licenses/"):
            texts[Path(name).relative_to("share/licenses")] = package.prefix / name
    if package.name in TEXT_ELSEWHERE:
        other, pattern = TEXT_ELSEWHERE[package.name]
        texts |= others[other].texts(pattern)
    if not texts and package.licence != PUBLIC_DOMAIN:
        raise SystemExit(
            f"eligo: the package {package.name} has no text of its licence, {package.licence}; "
            f"name a package that has one in TEXT_ELSEWHERE, in {__file__}"
        )
    return texts


def write(folder: Path, toolchain: Path, bundled: Iterable[Package]) -> None:
    tools = installed(toolchain)
    packages = {name: tools[name] for name in COMPILED_IN}
    packages |= {package.name: package for package in bundled}
    index = {}
    for name, package in sorted(packages.items()):
        if not package.files:  # It only stands for other packages.
            continue
        for place, text in texts_of(package, tools | packages).items():
            (folder / name / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, folder / name / place)
        index[name] = {
            "conda_forge_package": f"{name}={package.version}={package.build}",
            "license": package.licence,
            "home": json.loads((package.info / "about.json").read_bytes()).get("home"),
        }
    (folder / "index.json").write_text(json.dumps(index, indent=2) + "\n")


def linked_by(program: Path, *prefixes: Path) -> list[Package]:
    """The packages of these prefixes whose libraries the program loads, directly or not."""
    listing = subprocess.check_output(["ldd", program], text=True)
    loaded = {Path(path).resolve() for path in re.findall(r"(?:\t|=> )(/.*) \(0x", listing)}
    return [
        package
        for prefix in prefixes
        for package in installed(prefix.resolve()).values()
        if any(package.prefix / name in loaded for name in package.files)
    ]


if __name__ == "__main__":
    folder, toolchain, prefix = map(Path, sys.argv[1:])
    write(folder, toolchain, installed(prefix).values())
