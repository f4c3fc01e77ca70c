"""Makes a server on loopback seem far away."""

import queue
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread


def _carry(source: socket.socket, sink: socket.socket, seconds: float) -> None:
    """Passes bytes on, each that long after it came, however many are on the way."""
    on_the_way: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        with suppress(OSError):
            while (piece := on_the_way.get())[1]:
                time.sleep(max(0, piece[0] - time.monotonic()))
                sink.sendall(piece[1])
            sink.shutdown(socket.SHUT_WR)

    Thread(target=deliver, daemon=True).start()
    with suppress(OSError):
        while data := source.recv(1 << 20):
            on_the_way.put((time.monotonic() + seconds, data))
    on_the_way.put((0, b""))


@contextmanager
def far_from(address: str, seconds: float) -> Iterator[str]:
    """Gives an address that leads there, with that delay in each direction."""
    host, _, port = address.rpartition(":")

    def accept() -> None:
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection((host, int(port)))
                for source, sink in (ends, ends[::-1]):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    Thread(target=_carry, args=(source, sink, seconds), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=accept, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
