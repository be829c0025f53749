"""The `cohab` command."""

import signal
import sys

from . import _cohab
from ._paths import PROGRAMS


def main() -> int:
    # Python's own handler would delay Ctrl-C until the command has returned.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _cohab.main(["cohab", *sys.argv[1:]], PROGRAMS)


if __name__ == "__main__":
    sys.exit(main())
