"""Small parts that this build of CPython leaves out, and everyday programs use."""

import hashlib
import hmac
import sqlite3
import tarfile
from functools import cache, partial
from typing import Any

from cohab_python.patching import add_builtins, replace, replace_builtins

_connect = sqlite3.connect
_DATE_FUNCTIONS = ("date", "time", "datetime", "julianday", "unixepoch", "strftime")


def pbkdf2_hmac(
    hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None
) -> bytes:
    """RFC 8018, section 5.2. CPython's version is OpenSSL's."""
    keyed = hmac.new(bytes(password), digestmod=hash_name)
    size = keyed.digest_size
    length = size if dklen is None else dklen
    if iterations < 1 or length < 1:
        raise ValueError("iterations and key length must be greater than 0")
    key = b""
    while len(key) < length:
        message, block = bytes(salt) + (len(key) // size + 1).to_bytes(4), 0
        for _ in range(iterations):
            step = keyed.copy()
            step.update(message)
            message = step.digest()
            block ^= int.from_bytes(message)
        key += block.to_bytes(size)
    return key[:length]


@cache
def _calculator() -> sqlite3.Connection:
    return _connect(":memory:")


def _date_function(name: str, *args: object) -> Any:
    """Drops `localtime` and `utc`, for which this SQLite returns NULL. Local time is UTC anyway."""
    first_modifier = 2 if name == "strftime" else 1
    kept = [
        arg
        for position, arg in enumerate(args)
        if position < first_modifier or str(arg).lower() not in ("localtime", "utc")
    ]
    return _calculator().execute(f"select {name}({','.join('?' * len(kept))})", kept).fetchone()[0]


def connect(*args: Any, **kwargs: Any) -> sqlite3.Connection:
    connection: sqlite3.Connection = _connect(*args, **kwargs)
    for name in _DATE_FUNCTIONS:
        connection.create_function(name, -1, partial(_date_function, name), deterministic=True)
    return connection


def _keep_owner(*member: object, **options: object) -> None:
    """A refused `chown` would keep `tarfile` from setting the mode and the time."""


def install() -> None:
    replace(tarfile.TarFile, chown=_keep_owner)
    add_builtins(hashlib, pbkdf2_hmac=pbkdf2_hmac)
    replace_builtins(sqlite3, connect=connect)
    replace(sqlite3.dbapi2, connect=sqlite3.connect)
