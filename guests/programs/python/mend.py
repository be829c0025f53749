"""Mends three faults of the prebuilt CPython in a finished component: mend.py INPUT OUTPUT.

CPython guards against deep recursion by watching the stack in linear memory. But most of a
WebAssembly frame is on the engine's own stack, which overflows first, and that is a trap. Freeing a
long linked list was enough. So the functions that recurse are made to use the watched stack too.

Its SQLite is built with no source of randomness, so `random()` gave the same numbers in every run.

Its C library takes an empty path for the working directory, so `shutil.rmtree("")` emptied that.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

# Bytes of the watched stack for each call. That stack is a third of the engine's, so each figure is
# over a third of what one round of the recursion takes there.
STACK_CHARGES = {
    "_PyEval_EvalFrameDefault": 256,
    "_Py_Dealloc": 256,
    "PyObject_Repr": 256,
    "PyObject_RichCompare": 256,
    "scan_once_unicode": 256,
    "encoder_listencode_obj": 256,
    "save": 256,
}

CUSTOM, CORE_MODULE = 0, 1
TYPES, IMPORTS, FUNCTIONS, CODE = 1, 2, 3, 10
FUNCTION_NAMES = 1
END, CALL, DROP, LOCAL_GET = b"\x0b", b"\x10", b"\x1a", b"\x20"
GLOBAL_GET, GLOBAL_SET, I32_CONST, I32_ADD, I32_SUB = b"\x23", b"\x24", b"\x41", b"\x6a", b"\x6b"
IF_ZERO_BYTE, RETURN, MINUS_ONE = b"\x2d\0\0\x45\x04\x40", b"\x0f", b"\x7f"
NO_LOCALS = b"\0"
HEADER_SIZE = 8


def number(value: int) -> bytes:
    """LEB128, in a form that reads the same as signed and as unsigned."""
    if value < 0x40:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + number(value >> 7)


def sized(content: bytes) -> bytes:
    return number(len(content)) + content


class Reader:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.position = 0

    def take(self, size: int) -> bytes:
        self.position += size
        return self.content[self.position - size : self.position]

    def number(self) -> int:
        (byte,) = self.take(1)
        return byte if byte < 0x80 else byte & 0x7F | self.number() << 7

    def sized(self) -> bytes:
        return self.take(self.number())

    def items(self) -> range:
        return range(self.number())

    def sections(self) -> Iterator[tuple[int, bytes]]:
        while self.position < len(self.content):
            yield self.number(), self.sized()

    def skip_limits(self) -> None:
        for _ in range(1 + (self.number() & 1)):
            self.number()


def split(binary: bytes) -> list[tuple[int, bytes]]:
    return list(Reader(binary[HEADER_SIZE:]).sections())


def join(original: bytes, sections: list[tuple[int, bytes]]) -> bytes:
    return original[:HEADER_SIZE] + b"".join(bytes([kind]) + sized(body) for kind, body in sections)


def function_names(module: bytes) -> list[tuple[int, bytes]]:
    for kind, body in split(module):
        reader = Reader(body)
        if kind == CUSTOM and reader.sized() == b"name":
            names = Reader(dict(reader.sections()).get(FUNCTION_NAMES, b"\0"))
            return [(names.number(), names.sized()) for _ in names.items()]
    return []


class Module:
    def __init__(self, binary: bytes) -> None:
        self._binary = binary
        self._names = function_names(binary)
        sections = dict(split(binary))
        types, functions, code = (Reader(sections[kind]) for kind in (TYPES, FUNCTIONS, CODE))
        # Each type is a tag, its parameters and its results.
        self._signatures = [(types.take(1), types.sized(), types.sized()) for _ in types.items()]
        self._types = [functions.number() for _ in functions.items()]
        self._bodies = [code.sized() for _ in code.items()]
        self._imported_functions: list[bytes] = []
        self._imported_globals: list[bytes] = []
        self._read_imports(Reader(sections[IMPORTS]))

    def _read_imports(self, reader: Reader) -> None:
        for _ in reader.items():
            _module, name, kind = reader.sized(), reader.sized(), reader.number()
            match ("function", "table", "memory", "global")[kind]:
                case "function":
                    self._imported_functions.append(name)
                    reader.number()
                case "table":
                    reader.take(1)
                    reader.skip_limits()
                case "memory":
                    reader.skip_limits()
                case "global":
                    self._imported_globals.append(name)
                    reader.take(2)

    def _position(self, name: str) -> int:
        first = len(self._imported_functions)
        found = [index for index, known in self._names if known == name.encode() and index >= first]
        if len(found) != 1:
            sys.exit(f"mend.py: expected one function named {name}, but found {len(found)}")
        return found[0] - first

    def _wrap(self, name: str, before: bytes, after: bytes = b"") -> None:
        """Moves a function to the end, and puts one that calls it in its place."""
        position = self._position(name)
        moved = len(self._imported_functions) + len(self._bodies)
        self._types.append(self._types[position])
        self._bodies.append(self._bodies[position])
        _, parameters, _ = self._signatures[self._types[position]]
        arguments = b"".join(LOCAL_GET + number(index) for index in range(len(parameters)))
        self._bodies[position] = NO_LOCALS + before + arguments + CALL + number(moved) + after + END

    def charge_stack(self, name: str, size: int) -> None:
        pointer = number(self._imported_globals.index(b"__stack_pointer"))
        load, store = GLOBAL_GET + pointer + I32_CONST + number(size), GLOBAL_SET + pointer
        self._wrap(name, load + I32_SUB + store, load + I32_ADD + store)

    def refuse_empty_paths(self) -> None:
        """Every call that takes a path resolves it here, and turns -1 into ENOENT."""
        refuse = I32_CONST + MINUS_ONE + RETURN
        check = LOCAL_GET + number(0) + IF_ZERO_BYTE + refuse + END
        self._wrap("__wasilibc_find_relpath_alloc", check)

    def seed_sqlite(self) -> None:
        """Makes `unixRandomness(vfs, size, buffer)` call `getentropy(buffer, size)`."""
        size, buffer = LOCAL_GET + number(1), LOCAL_GET + number(2)
        call = CALL + number(self._imported_functions.index(b"getentropy"))
        body = buffer + size + call + DROP + size
        self._bodies[self._position("unixRandomness")] = NO_LOCALS + body + END

    def encode(self) -> bytes:
        count = number(len(self._bodies))
        changed = {
            FUNCTIONS: count + b"".join(map(number, self._types)),
            CODE: count + b"".join(map(sized, self._bodies)),
        }
        sections = [(kind, changed.get(kind, body)) for kind, body in split(self._binary)]
        return join(self._binary, sections)


def module_with(function: str, sections: list[tuple[int, bytes]]) -> tuple[int, Module]:
    for position, (kind, body) in enumerate(sections):
        if kind == CORE_MODULE and any(
            name == function.encode() for _, name in function_names(body)
        ):
            return position, Module(body)
    sys.exit(f"mend.py: no module has a function named {function}")


def mend(component: bytes) -> bytes:
    sections = split(component)

    position, cpython = module_with("unixRandomness", sections)
    for name, size in STACK_CHARGES.items():
        cpython.charge_stack(name, size)
    cpython.seed_sqlite()
    sections[position] = CORE_MODULE, cpython.encode()

    position, libc = module_with("dlmalloc", sections)
    libc.refuse_empty_paths()
    sections[position] = CORE_MODULE, libc.encode()
    return join(component, sections)


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_bytes(mend(source.read_bytes()))
