"""The command `eligo`, which is the program, with this Python for its environments."""

import os
import signal
import sys

from eligo._program import find_program


def main() -> None:
    os.environ.setdefault("ELIGO_PYTHON", sys.executable)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, which would be inherited.
    os.execv(find_program(), ["eligo", *sys.argv[1:]])


if __name__ == "__main__":
    main()
