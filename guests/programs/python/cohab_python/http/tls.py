"""Stands in for `_ssl`, so that HTTP clients can import `ssl` and make their contexts.

Nothing here encrypts. A context only marks an HTTP connection as one for the host to secure, and
refuses what the host would not do.
"""

import os
import sys
from typing import Any, NoReturn

# urllib3 warns unless this starts with "OpenSSL", and refuses an old version number.
OPENSSL_VERSION = "OpenSSL is absent: the sandbox's host does TLS"
OPENSSL_VERSION_INFO = _OPENSSL_API_VERSION = (3, 0, 0, 0, 0)
OPENSSL_VERSION_NUMBER = 0x30000000
_DEFAULT_CIPHERS = "DEFAULT"

HAS_ALPN = HAS_ECDH = HAS_SNI = HAS_TLSv1_2 = HAS_TLSv1_3 = True
HAS_NPN = HAS_PHA = HAS_PSK = HAS_SSLv2 = HAS_SSLv3 = HAS_TLSv1 = HAS_TLSv1_1 = False

PROTOCOL_TLS, PROTOCOL_TLSv1_2, PROTOCOL_TLS_CLIENT, PROTOCOL_TLS_SERVER = 2, 5, 16, 17
PROTO_MINIMUM_SUPPORTED, PROTO_MAXIMUM_SUPPORTED = -2, -1
PROTO_SSLv3, PROTO_TLSv1, PROTO_TLSv1_1, PROTO_TLSv1_2, PROTO_TLSv1_3 = range(0x300, 0x305)
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
OP_NO_SSLv2, OP_LEGACY_SERVER_CONNECT, OP_IGNORE_UNEXPECTED_EOF = 0, 4, 0x80
OP_NO_TICKET, OP_NO_COMPRESSION, OP_ALL = 0x4000, 0x20000, 0x80000050
OP_NO_SSLv3, OP_NO_TLSv1, OP_NO_TLSv1_2, OP_NO_TLSv1_1, OP_NO_TLSv1_3 = (
    1 << bit for bit in range(25, 30)
)
VERIFY_DEFAULT, VERIFY_X509_STRICT, VERIFY_X509_PARTIAL_CHAIN = 0, 0x20, 0x80000
HOSTFLAG_NEVER_CHECK_SUBJECT = 0x20
SSL_ERROR_SSL, SSL_ERROR_WANT_READ, SSL_ERROR_WANT_WRITE, SSL_ERROR_EOF = 1, 2, 3, 8
ALERT_DESCRIPTION_HANDSHAKE_FAILURE = 40

_PURPOSES = {
    "1.3.6.1.5.5.7.3.1": (129, "serverAuth", "TLS Web Server Authentication"),
    "1.3.6.1.5.5.7.3.2": (130, "clientAuth", "TLS Web Client Authentication"),
}
# Loading the usual CA certificates from any of these places means trusting the host's.
_SYSTEM_STORES = ("/etc/ssl/", "/etc/pki/", "/.cohab/")
_CERTIFI = ("certifi", "pip._vendor.certifi")


class SSLError(OSError):
    __module__ = "ssl"

    def __str__(self) -> str:
        return self.strerror or super().__str__()


class SSLCertVerificationError(SSLError, ValueError):
    __module__ = "ssl"


SSLEOFError, SSLSyscallError, SSLWantReadError, SSLWantWriteError, SSLZeroReturnError = (
    type(f"SSL{name}Error", (SSLError,), {"__module__": "ssl"})
    for name in ("EOF", "Syscall", "WantRead", "WantWrite", "ZeroReturn")
)


def refuse(what: str) -> NoReturn:
    raise SSLError(SSL_ERROR_SSL, f"the sandbox's host does TLS, and does not support {what}")


def _refuse_other_protocols(*args: object, **kwargs: object) -> NoReturn:
    refuse("it on a socket; use urllib, requests, httpx or urllib3, or an image")


class MemoryBIO:
    __init__ = _refuse_other_protocols


class SSLSession:
    __init__ = _refuse_other_protocols


class _SSLContext:
    __slots__ = (
        "_host_flags",
        "check_hostname",
        "keylog_filename",
        "maximum_version",
        "minimum_version",
        "options",
        "post_handshake_auth",
        "protocol",
        "verify_flags",
        "verify_mode",
    )

    def __new__(cls, protocol: int) -> "_SSLContext":
        self = super().__new__(cls)
        is_client = protocol == PROTOCOL_TLS_CLIENT
        defaults = dict.fromkeys(_SSLContext.__slots__, 0) | {
            "check_hostname": is_client,
            "keylog_filename": None,
            "maximum_version": PROTO_MAXIMUM_SUPPORTED,
            "minimum_version": PROTO_TLSv1_2,
            "post_handshake_auth": None,
            "protocol": protocol,
            "verify_mode": CERT_REQUIRED if is_client else CERT_NONE,
        }
        # Bypass the properties with which `ssl.SSLContext` overrides these attributes.
        for name, value in defaults.items():
            vars(_SSLContext)[name].__set__(self, value)
        return self

    def load_verify_locations(
        self, cafile: Any = None, capath: Any = None, cadata: object = None
    ) -> None:
        bundles = [sys.modules[name].where() for name in _CERTIFI if name in sys.modules]
        advice = "the sandbox's owner adds trust with --ca"
        if cadata:
            refuse(f"the authorities in cadata; {advice}")
        for path in map(os.fsdecode, filter(None, (cafile, capath))):
            if path not in bundles and not path.startswith(_SYSTEM_STORES):
                refuse(f"the authorities in {path}; {advice}")

    def load_cert_chain(self, *args: object, **kwargs: object) -> NoReturn:
        refuse("a certificate of the guest's own")

    def _leave_to_host(self, *preferences: object) -> None:
        """Does nothing. Clients set these by default, so refusing them is not an option."""

    set_default_verify_paths = set_ciphers = _set_alpn_protocols = _leave_to_host
    _wrap_socket = _wrap_bio = _refuse_other_protocols


def txt2obj(txt: str, name: bool = False) -> tuple[int, str, str, str]:
    if txt not in _PURPOSES:
        raise ValueError(f"unknown object {txt!r}")
    return (*_PURPOSES[txt], txt)


def nid2obj(nid: int) -> tuple[int, str, str, str]:
    return txt2obj(next((oid for oid, known in _PURPOSES.items() if known[0] == nid), str(nid)))


def get_default_verify_paths() -> tuple[str, str, str, str]:
    return "SSL_CERT_FILE", "", "SSL_CERT_DIR", ""


def RAND_status() -> bool:
    return True


def RAND_add(data: object, entropy: float) -> None:
    """The host's generator needs no seed."""


RAND_bytes = os.urandom
