"""Mends faults of the prebuilt CPython in a finished component: mend.py INPUT OUTPUT.

CPython guards against deep recursion by watching the stack in linear memory. But most of a
WebAssembly frame is on the engine's own stack, which overflows first, and that is a trap. Freeing a
long linked list was enough. So the functions that recurse are made to use the watched stack too.

Its SQLite is built with no source of randomness, so `random()` gave the same numbers in every run.

Its C library takes an empty path for the working directory, so `shutil.rmtree("")` emptied that.
It loses its place in a file that is both read and written, and gives EIO for any failed write.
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
    "PyObject_Str": 256,
    "_PyObject_Call": 128,
    "_PyObject_MakeTpCall": 128,
    "collect_exception_group_leaf_ids": 256,
    "object_recursive_isinstance": 256,
    "object_issubclass": 256,
    "abstract_issubclass": 256,
    "exceptiongroup_split_recursive": 256,
    "_Py_make_parameters": 256,
    "_Py_subs_parameters": 256,
    # The parser, and each pass over its tree.
    **{f"{rule}_rule": 128 for rule in ("expression", "inversion", "factor", "elif_stmt")},
    **{
        f"{step}_{node}": 256
        for step in ("ast2obj", "obj2ast", "astfold", "symtable_visit")
        for node in ("expr", "stmt", "pattern")
    },
    **{f"validate_{node}": 256 for node in ("expr", "stmts", "pattern", "constant")},
}

CUSTOM, CORE_MODULE = 0, 1
TYPES, IMPORTS, FUNCTIONS, CODE = 1, 2, 3, 10
FUNCTION_NAMES = 1
END, CALL, DROP, LOCAL_GET = b"\x0b", b"\x10", b"\x1a", b"\x20"
GLOBAL_GET, GLOBAL_SET, I32_CONST, I32_ADD, I32_SUB = b"\x23", b"\x24", b"\x41", b"\x6a", b"\x6b"
IF_ZERO_BYTE, RETURN, MINUS_ONE = b"\x2d\0\0\x45\x04\x40", b"\x0f", b"\x7f"
LOCAL_SET, LOCAL_TEE, I32_STORE, I64_CONST = b"\x21", b"\x22", b"\x36\x02", b"\x42"
I32_LOAD, I32_EQ, I32_LT, I32_GT = b"\x28\x02", b"\x46", b"\x48", b"\x4a"
I32_AND, I32_OR, I32_XOR = b"\x71", b"\x72", b"\x73"
IF, ELSE, I64_GE, I64_FROM_I32 = b"\x04\x40", b"\x05", b"\x59", b"\xac"
NO_LOCALS, ONE_I32, TWO_I32_ONE_I64 = b"\0", b"\1\1\x7f", b"\2\2\x7f\1\x7e"
# Offsets in the C library's record of an open file, and its constants.
FLAGS, READ_STREAM, WRITE_STREAM = 16, 20, 24
O_APPEND, SEEK_CUR, SEEK_END, EIO, EPIPE = 1, 1, 2, 29, 64
HEADER_SIZE = 8


def number(value: int) -> bytes:
    """LEB128, in a form that reads the same as signed and as unsigned."""
    if value < 0x40:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + number(value >> 7)


def sized(content: bytes) -> bytes:
    return number(len(content)) + content


def local(index: int) -> bytes:
    return LOCAL_GET + number(index)


def constant(value: int) -> bytes:
    return I32_CONST + number(value)


def field(offset: int) -> bytes:
    """Loads from the record that the first argument points to."""
    return local(0) + I32_LOAD + number(offset)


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

    def _wrap(
        self, name: str, before: bytes, after: bytes = b"", locals: bytes = NO_LOCALS
    ) -> None:
        """Moves a function to the end, and puts one that calls it in its place."""
        position = self._position(name)
        moved = len(self._imported_functions) + len(self._bodies)
        self._types.append(self._types[position])
        self._bodies.append(self._bodies[position])
        _, parameters, _ = self._signatures[self._types[position]]
        arguments = b"".join(LOCAL_GET + number(index) for index in range(len(parameters)))
        self._bodies[position] = locals + before + arguments + CALL + number(moved) + after + END

    def charge_stack(self, name: str, size: int) -> None:
        pointer = number(self._imported_globals.index(b"__stack_pointer"))
        load, store = GLOBAL_GET + pointer + I32_CONST + number(size), GLOBAL_SET + pointer
        self._wrap(name, load + I32_SUB + store, load + I32_ADD + store)

    def refuse_empty_paths(self) -> None:
        """Every call that takes a path resolves it here, and turns -1 into ENOENT."""
        refuse = I32_CONST + MINUS_ONE + RETURN
        check = LOCAL_GET + number(0) + IF_ZERO_BYTE + refuse + END
        self._wrap("__wasilibc_find_relpath_alloc", check)

    def _call(self, name: str) -> bytes:
        return CALL + number(len(self._imported_functions) + self._position(name))

    def _expect(self, name: str, *pieces: bytes) -> None:
        if not all(piece in self._bodies[self._position(name)] for piece in pieces):
            sys.exit(f"mend.py: {name} is not the function that it was")

    def keep_file_positions(self) -> None:
        """A file has an offset and two streams with their own, and the three drift apart."""
        self._expect("file_fcntl_setfl", field(FLAGS))
        self._expect("file_close_streams", field(READ_STREAM), field(WRITE_STREAM))
        reopen = local(0) + self._call("file_close_streams")
        appends = field(FLAGS) + constant(O_APPEND) + I32_AND
        self._wrap("file_get_read_stream", field(WRITE_STREAM) + IF + reopen + END)
        # Appending moves the offset when it writes, and not, as here, on each seek or tell.
        to_end = appends + IF + local(0) + self._call("file_seek_end") + DROP + END
        self._wrap("file_get_write_stream", field(READ_STREAM) + IF + reopen + END + to_end)
        saved = 3
        store = I32_STORE + number(FLAGS)
        from_end = local(2) + constant(SEEK_END) + I32_EQ + IF + reopen + END
        save = field(FLAGS) + LOCAL_SET + number(saved)
        not_appending = local(0) + field(FLAGS) + appends + I32_XOR + store
        restore = local(0) + local(saved) + store
        self._wrap("file_seek", from_end + save + not_appending, restore, ONE_I32)

    def report_write_errors(self) -> None:
        """Repeats a failed `write` to a file with `pwrite`, which gives the true cause."""
        result, cause, offset = 3, 4, 5
        errno = self._call("__errno_location")
        seek = constant(SEEK_CUR) + self._call("__lseek")
        zero = I64_CONST + number(0)
        code = [
            LOCAL_TEE + number(result) + constant(0) + I32_LT + IF,
            errno + I32_LOAD + number(0) + LOCAL_TEE + number(cause) + constant(EIO) + I32_EQ,
            # A stream that has failed once is closed.
            local(cause) + constant(EPIPE) + I32_EQ + I32_OR + IF,
            local(0) + zero + seek + LOCAL_TEE + number(offset) + zero + I64_GE + IF,
            local(0) + local(1) + local(2) + local(offset) + self._call("pwrite"),
            LOCAL_TEE + number(result) + constant(0) + I32_GT + IF,
            local(0) + local(result) + I64_FROM_I32 + seek + DROP + END,
            ELSE + errno + local(cause) + I32_STORE + number(0),
            END + END + END + local(result),
        ]
        self._wrap("write", b"", b"".join(code), TWO_I32_ONE_I64)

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
    libc.keep_file_positions()
    libc.report_write_errors()
    sections[position] = CORE_MODULE, libc.encode()
    return join(component, sections)


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_bytes(mend(source.read_bytes()))
