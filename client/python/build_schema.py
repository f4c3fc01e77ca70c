"""Compiles the service's .proto files into the package, whenever it is built.

The result is a descriptor set. Unlike generated code, it works with any version of protobuf.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def write_schema() -> None:
    package = Path(__file__).resolve().parent
    flags = [
        f"--proto_path={package.parents[1] / 'proto'}",
        f"--descriptor_set_out={package / 'src/eligo/schema.binpb'}",
        "--include_imports",
    ]
    protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    subprocess.run([*protoc, *flags, "eligo/v1/job_service.proto"], check=True)


class BuildSchema(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # A source distribution has the schema, and no .proto files.
        if not Path(self.root, "PKG-INFO").exists():
            write_schema()
