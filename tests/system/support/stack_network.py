"""The first process of a Stack's namespaces. It is their name server, as Docker's is a project's.

stack_network.py FOLDER    answers from FOLDER/names.json, which maps names to addresses
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
from pathlib import Path

ADDRESS = "127.0.0.11"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
TYPE_A, NO_SUCH_NAME = 1, 3


def answer(query, names):
    labels, end = [], 12
    while length := query[end]:
        labels.append(query[end + 1 : end + 1 + length].decode())
        end += 1 + length
    name = ".".join(labels).lower()
    (kind,) = struct.unpack_from("!H", query, end + 1)
    addresses = names.get(name, []) if kind == TYPE_A else []
    flags = 0x8180 | (0 if name in names else NO_SUCH_NAME)
    header = query[:2] + struct.pack("!5H", flags, 1, len(addresses), 0, 0)
    record = struct.pack("!HHHIH", 0xC00C, TYPE_A, 1, 0, 4)
    return header + query[12 : end + 5] + b"".join(record + socket.inet_aton(a) for a in addresses)


def main(folder):
    (folder / "resolv.conf").write_text(f"nameserver {ADDRESS}\noptions ndots:0\n")
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
    for name in ("resolv.conf", "hosts"):
        subprocess.run(["mount", "--no-mtab", "--bind", folder / name, f"/etc/{name}"], check=True)
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        fcntl.ioctl(server, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        server.bind((ADDRESS, 53))
        print("ready", file=sys.stderr, flush=True)
        while True:
            query, caller = server.recvfrom(4096)
            server.sendto(answer(query, json.loads((folder / "names.json").read_text())), caller)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
