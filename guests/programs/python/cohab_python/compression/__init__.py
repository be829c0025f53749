"""The C halves of `bz2` and `lzma`, over the program `python3-codec`."""

import sys

from cohab_python.compression import bzip2, xz


def install() -> None:
    sys.modules.update(_bz2=bzip2, _lzma=xz)
