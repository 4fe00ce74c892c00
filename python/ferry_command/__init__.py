"""Starts the wheel's `ferry` command. It stands apart from the package, so as not to load NumPy."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(os.path.dirname(__file__)), "ferry", "bin", "ferry")
    os.execv(command, [command, *sys.argv[1:]])
