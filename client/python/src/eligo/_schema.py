"""The messages of eligo.v1, by the schema that was compiled into the package."""

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory


def _load_service() -> Any:
    schema = files("eligo").joinpath("schema.binpb").read_bytes()
    pool = descriptor_pool.DescriptorPool()  # Its own, so that it clashes with no user's stubs.
    for file in descriptor_pb2.FileDescriptorSet.FromString(schema).file:
        pool.AddSerializedFile(file.SerializeToString())
    return pool.FindServiceByName("eligo.v1.JobService")


SERVICE = _load_service()


def event_of(printed: dict[str, Any]) -> Any:
    """The JobEvent that the program printed as a line of JSON."""
    kind = printed["event"]
    if kind == "status":
        printed = printed | {"state": f"JOB_STATE_{printed['state'].upper()}"}
    event = message_factory.GetMessageClass(
        SERVICE.file.pool.FindMessageTypeByName("eligo.v1.JobEvent")
    )
    fields = {kind: printed["text"] if kind == "notice" else printed}
    return json_format.ParseDict(fields, event(), ignore_unknown_fields=True)
