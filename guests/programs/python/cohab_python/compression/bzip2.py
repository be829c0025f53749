"""Stands in for `_bz2`."""

import operator

from cohab_python.compression.coder import Compressor, Decompressor, Outcome


def _error(outcome: Outcome) -> OSError:
    return OSError("Invalid data stream")


class BZ2Compressor(Compressor):
    def __init__(self, compresslevel: int = 9, /) -> None:
        if not 1 <= (level := operator.index(compresslevel)) <= 9:
            raise ValueError("compresslevel must be between 1 and 9")
        super().__init__(["encode", "bzip2", level], _error)


class BZ2Decompressor(Decompressor):
    def __init__(self) -> None:
        super().__init__(["decode", "bzip2"], _error)
