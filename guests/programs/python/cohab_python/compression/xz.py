"""Stands in for `_lzma`. `lzma` takes every public name from here, so the imports are private."""

import operator as _operator
import struct as _struct
from collections import abc as _abc

from cohab_python.compression import coder as _coder

FORMAT_AUTO, FORMAT_XZ, FORMAT_ALONE, FORMAT_RAW = range(4)
CHECK_NONE, CHECK_CRC32, CHECK_CRC64, CHECK_SHA256 = 0, 1, 4, 10
CHECK_ID_MAX, CHECK_UNKNOWN = 15, 16
FILTER_LZMA1, FILTER_LZMA2, FILTER_DELTA = 0x4000000000000001, 0x21, 3
FILTER_X86, FILTER_POWERPC, FILTER_IA64, FILTER_ARM, FILTER_ARMTHUMB, FILTER_SPARC = range(4, 10)
MF_HC3, MF_HC4, MF_BT2, MF_BT3, MF_BT4 = 0x03, 0x04, 0x12, 0x13, 0x14
MODE_FAST, MODE_NORMAL = 1, 2
PRESET_DEFAULT, PRESET_EXTREME = 6, 1 << 31

_Filter = _abc.Mapping[str, int]

_FORMATS = {FORMAT_AUTO: "auto", FORMAT_XZ: "xz", FORMAT_ALONE: "alone", FORMAT_RAW: "raw"}
_FILTERS = {value: name[7:].lower() for name, value in vars().items() if name[:7] == "FILTER_"}
_LZMA_KEYS = ("preset", "dict_size", "lc", "lp", "pb", "mode", "nice_len", "mf", "depth")
_KEYS = {FILTER_LZMA1: _LZMA_KEYS, FILTER_LZMA2: _LZMA_KEYS, FILTER_DELTA: ("dist",)}
_PRESET_DICTIONARY_BITS = (18, 20, 21, 22, 22, 23, 23, 24, 25, 26)
_LZMA1_PROPERTIES = _struct.Struct("<BI")
_XZ_MAGIC, _XZ_HEADER_SIZE = b"\xfd7zXZ\0", 12
_MESSAGES = {
    _coder.Outcome.CORRUPT: "Corrupt input data",
    _coder.Outcome.WRONG_FORMAT: "Input format not supported by decoder",
    _coder.Outcome.BAD_OPTIONS: "Invalid or unsupported options",
    _coder.Outcome.OVER_MEMORY_LIMIT: "Memory usage limit exceeded",
}


class LZMAError(Exception):
    __module__ = "_lzma"


def _error(outcome: _coder.Outcome) -> LZMAError:
    return LZMAError(_MESSAGES[outcome])


def is_check_supported(check_id: int, /) -> bool:
    return check_id in (CHECK_NONE, CHECK_CRC32, CHECK_CRC64, CHECK_SHA256)


def _describe(filter: _Filter) -> str:
    if not isinstance(filter, _abc.Mapping):
        raise TypeError("a filter must be a mapping")
    if filter.get("id") not in _FILTERS:
        raise ValueError(f"Invalid filter ID: {filter.get('id')}")
    name, keys = _FILTERS[filter["id"]], _KEYS.get(filter["id"], ("start_offset",))
    if unknown := filter.keys() - {"id", *keys}:
        raise ValueError(f"the {name} filter has no option {unknown.pop()}")
    settings = (f"{key}={_operator.index(filter[key])}" for key in keys if key in filter)
    return ",".join([name, *settings])


class LZMACompressor(_coder.Compressor):
    def __init__(
        self,
        format: int = FORMAT_XZ,
        check: int = -1,
        preset: int | None = None,
        filters: _abc.Sequence[_Filter] | None = None,
    ) -> None:
        if _operator.index(format) not in (FORMAT_XZ, FORMAT_ALONE, FORMAT_RAW):
            raise ValueError(f"Invalid container format: {format}")
        if _operator.index(check) not in (-1, CHECK_NONE) and format != FORMAT_XZ:
            raise LZMAError("only FORMAT_XZ has integrity checks")
        if filters is None and format != FORMAT_RAW:
            kind = FILTER_LZMA2 if format == FORMAT_XZ else FILTER_LZMA1
            filters = [{"id": kind, "preset": PRESET_DEFAULT if preset is None else preset}]
        elif filters is None or preset is not None:
            raise ValueError("give either a preset or filters, and filters for FORMAT_RAW")
        chain = [*map(_describe, filters)]
        if format == FORMAT_ALONE and [filter["id"] for filter in filters] != [FILTER_LZMA1]:
            raise ValueError("FORMAT_ALONE takes one filter, FILTER_LZMA1")
        checks = [CHECK_CRC64 if check == -1 else check] if format == FORMAT_XZ else []
        super().__init__(["encode", _FORMATS[format], *checks, *chain], _error)


class LZMADecompressor(_coder.Decompressor):
    def __init__(
        self,
        format: int = FORMAT_AUTO,
        memlimit: int | None = None,
        filters: _abc.Sequence[_Filter] | None = None,
    ) -> None:
        if _operator.index(format) not in _FORMATS:
            raise ValueError(f"Invalid container format: {format}")
        if (format == FORMAT_RAW) != (filters is not None) or (filters and memlimit is not None):
            raise ValueError("FORMAT_RAW takes filters, and only the other formats a memlimit")
        limit = (1 << 64) - 1 if memlimit is None else _operator.index(memlimit)
        settings = [limit] if filters is None else map(_describe, filters)
        super().__init__(["decode", _FORMATS[format], *settings], _error)
        self.check = CHECK_UNKNOWN if format in (FORMAT_AUTO, FORMAT_XZ) else CHECK_NONE
        self._header = b""

    def decompress(self, data: _abc.Buffer, max_length: int = -1) -> bytes:
        output = super().decompress(data, max_length)
        if self.check == CHECK_UNKNOWN:
            self._header += memoryview(data).cast("B")[:_XZ_HEADER_SIZE]
            if len(self._header) >= _XZ_HEADER_SIZE:
                self.check = self._header[7] if self._header.startswith(_XZ_MAGIC) else CHECK_NONE
        return output


def _require_lzma1(filter_id: int) -> None:
    if filter_id != FILTER_LZMA1:
        raise LZMAError("only the properties of FILTER_LZMA1, which zipfile uses, are supported")


def _encode_filter_properties(filter: _Filter, /) -> bytes:
    _require_lzma1(filter["id"])
    bits = _PRESET_DICTIONARY_BITS[filter.get("preset", PRESET_DEFAULT) & ~PRESET_EXTREME]
    packed = (filter.get("pb", 2) * 5 + filter.get("lp", 0)) * 9 + filter.get("lc", 3)
    return _LZMA1_PROPERTIES.pack(packed, filter.get("dict_size", 1 << bits))


def _decode_filter_properties(filter_id: int, encoded_props: bytes, /) -> dict[str, int]:
    _require_lzma1(filter_id)
    if len(encoded_props) != _LZMA1_PROPERTIES.size:
        raise _error(_coder.Outcome.BAD_OPTIONS)
    packed, size = _LZMA1_PROPERTIES.unpack(encoded_props)
    pb, lp, lc = packed // 45, packed // 9 % 5, packed % 9
    return {"id": filter_id, "lc": lc, "lp": lp, "pb": pb, "dict_size": size}
