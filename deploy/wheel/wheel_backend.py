"""Builds the wheel: compiles the program, puts it into the package, and adds its libraries."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hatchling.build
import notices
from build_schema import write_schema
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[2]

# auditwheel expects these from the system, and few systems have them this new. It would tag the
# wheel for those few. With them inside, the limit is the glibc in environment.yml.
RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")
PLATFORM = "manylinux_2_34_x86_64"
SQLITE = "libSQLiteCpp.so.0"


def prefix(command: str) -> Path:
    """The conda prefix that a command of tools/toolchain.sh prints."""
    words = ["bash", "-ec", f"source tools/toolchain.sh; {command}"]
    return Path(subprocess.check_output(words, cwd=ROOT, text=True).strip())


class AddProgram(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        write_schema()
        subprocess.run([ROOT / "tools/eligo", "--version"], check=True)
        toolchain = prefix('with_torch=OFF; use_toolchain; echo "$ELIGO_TOOLCHAIN"')
        without_icu = prefix("environment wheel")
        self.scratch = TemporaryDirectory()
        program, gathered = Path(self.scratch.name, "eligo"), Path(self.scratch.name, "notices")
        shutil.copy(ROOT / "build/bin/eligo", program)
        # auditwheel bundles what the program would load, and this library names its SQLite by path.
        replacement = ("--replace-needed", SQLITE, str(without_icu / "lib" / SQLITE))
        subprocess.run(["patchelf", *replacement, program], check=True)
        notices.write(gathered, toolchain, notices.linked_by(program, toolchain, without_icu))
        files = {Path(toolchain, "lib", name).resolve(): f"eligo/lib/{name}" for name in RUNTIME}
        files |= {program: "eligo/bin/eligo", gathered: "eligo/notices"}
        build_data["force_include"] |= {str(path): place for path, place in files.items()}
        build_data |= {"pure_python": False, "tag": "py3-none-linux_x86_64"}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    def run(*words: str | Path) -> str:
        return subprocess.check_output([sys.executable, "-m", *words], text=True).strip()

    with TemporaryDirectory() as plain, TemporaryDirectory(dir=wheel_directory) as repaired:
        built = Path(plain, hatchling.build.build_wheel(plain, config_settings))
        # That glibc's start-up code is marked as x86-64-v2, for which no wheel has a tag.
        run("auditwheel", "repair", "--disable-isa-ext-check", f"--wheel-dir={repaired}", built)
        name = run("wheel", "tags", f"--platform-tag={PLATFORM}", *Path(repaired).iterdir())
        Path(repaired, name).replace(Path(wheel_directory, name))
    return name


def build_sdist(sdist_directory: str, config_settings: dict[str, Any] | None = None) -> str:
    return hatchling.build.build_sdist(sdist_directory, config_settings)
