"""Calls to eligo.v1.JobService."""

import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import message_factory

from eligo._errors import Error
from eligo._job import StrPath
from eligo._schema import SERVICE

CALL_SECONDS = 30.0
KEEPALIVE_SECONDS = 10.0
RECONNECT_SECONDS = 0.5


def may_pass(error: Error) -> bool:
    """A coordinator that shuts down cancels its calls."""
    return error.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")


class Channel:
    """Methods go by their names in the schema, and requests by their fields. All raise Error."""

    def __init__(
        self,
        address: str,
        token: str | None,
        ca: StrPath | None,
        certificate: StrPath | None,
        key: StrPath | None,
        private_network: bool,
    ) -> None:
        if not re.fullmatch(r"(\[.+\]|[^:/ ]+):\d+", address):
            raise ValueError(f"{address!r} is no address; write HOST:PORT, such as 127.0.0.1:7470")
        if (certificate is None) != (key is None):
            raise ValueError("tls_cert and tls_key go together")
        loopback = re.fullmatch(r"(localhost|127(\.\d+){3}|\[::1\]):\d+", address) is not None
        plain = ca is None and certificate is None
        if token is not None and plain and not loopback and not private_network:
            raise ValueError(
                f"the token would reach {address} unencrypted; give the Client tls_ca, or"
                " private_network=True if nobody else can listen in"
            )
        self._address = address
        self._metadata = () if token is None else (("authorization", f"Bearer {_clean(token)}"),)
        options = {
            "grpc.max_receive_message_length": 8 << 20,
            "grpc.keepalive_time_ms": int(1000 * KEEPALIVE_SECONDS),
            # The second is the one that limits the wait for a ping's answer.
            "grpc.keepalive_timeout_ms": int(1000 * KEEPALIVE_SECONDS),
            "grpc.http2.ping_timeout_ms": int(1000 * KEEPALIVE_SECONDS),
            "grpc.http2.max_pings_without_data": 0,
            # gRPC's own back-off grows to two minutes, and is shared by all channels to an address.
            "grpc.initial_reconnect_backoff_ms": int(1000 * RECONNECT_SECONDS),
            "grpc.max_reconnect_backoff_ms": int(1000 * RECONNECT_SECONDS),
            "grpc.min_reconnect_backoff_ms": 5000,  # How long one attempt to connect may take.
            "grpc.use_local_subchannel_pool": 1,
            "grpc.enable_http_proxy": int(not loopback),
        }
        if plain:
            self._channel = grpc.insecure_channel(address, [*options.items()])
        else:
            credentials = grpc.ssl_channel_credentials(_pem(ca), _pem(key), _pem(certificate))
            self._channel = grpc.secure_channel(address, credentials, [*options.items()])

    def close(self) -> None:
        self._channel.close()

    def call(self, name: str, timeout: float = CALL_SECONDS, /, **fields: Any) -> Any:
        request, method = self._method(name, self._channel.unary_unary)
        with self._errors():
            return method(request(**fields), timeout=timeout, metadata=self._metadata)

    def send(self, name: str, requests: Iterable[Mapping[str, Any]]) -> Any:
        request, method = self._method(name, self._channel.stream_unary)
        with self._errors():
            return method((request(**fields) for fields in requests), metadata=self._metadata)

    def receive(
        self, name: str, timeout: float | None = None, /, **fields: Any
    ) -> Generator[Any, None, None]:
        request, method = self._method(name, self._channel.unary_stream)
        stream = method(request(**fields), timeout=timeout, metadata=self._metadata)
        try:
            with self._errors():
                yield from stream
        finally:
            stream.cancel()

    @staticmethod
    def _method(name: str, kind: Any) -> tuple[Any, Any]:
        method = SERVICE.methods_by_name[name]
        request = message_factory.GetMessageClass(method.input_type)
        response = message_factory.GetMessageClass(method.output_type)
        path = f"/{SERVICE.full_name}/{name}"
        return request, kind(path, request.SerializeToString, response.FromString)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as fault:
            code, message = fault.code().name, fault.details()
            if code in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                message = f"the coordinator at {self._address} is unavailable: {message}"
            raise Error(message, code) from None


def _clean(token: str) -> str:
    token = token.removeprefix("\ufeff").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise ValueError("a token is one word of ASCII letters, digits and punctuation")
    return token


def _pem(path: StrPath | None) -> bytes | None:
    if path is None:
        return None
    text = Path(path).read_bytes()
    if b"-----BEGIN " not in text:
        raise ValueError(f"{path} is not in the PEM format")
    return text
