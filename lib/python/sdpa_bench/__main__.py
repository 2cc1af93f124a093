"""The commands that pip installs, and `python -m sdpa_bench`."""

import os
import signal
import sys

from ._installation import find_program


def become(name: str) -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    program = find_program(name)
    os.execv(program, [program, *sys.argv[1:]])


def bench() -> None:
    become("sdpa-bench")


def gbench() -> None:
    become("sdpa-gbench")


if __name__ == "__main__":
    bench()
