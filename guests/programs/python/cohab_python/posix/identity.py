"""Who this process is. WASI has no users and no process ids, but libraries ask for both."""

import functools
import os
import sys
import time
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import NamedTuple

from cohab_python.patching import add_builtins, replace_builtins


@functools.cache
def getpid() -> int:
    """Random, since programs put it in temporary file names, and guests share the directory."""
    return (1 << 22) + int.from_bytes(os.urandom(3))


def _root() -> int:
    """The owner that `stat` gives for every file."""
    return 0


class User(NamedTuple):
    pw_name: str = "root"
    pw_passwd: str = "x"
    pw_uid: int = 0
    pw_gid: int = 0
    pw_gecos: str = "root"
    # As in the bundled shell.
    pw_dir: str = "/tmp"
    pw_shell: str = "/bin/sh"


def install() -> None:
    # `expanduser`, `Path.home` and `getuser` fall back on `pwd`, and a guest may have no variables.
    pwd = sys.modules["pwd"] = module_from_spec(ModuleSpec("pwd", None))
    add_builtins(
        pwd,
        getpwall=lambda: [User()],
        getpwnam=lambda name: {"root": User()}[name],
        getpwuid=lambda uid: {0: User()}[uid],
    )
    replace_builtins(os, getpid=getpid)
    add_builtins(os, getppid=lambda: 1)
    add_builtins(os, getuid=_root, geteuid=_root, getgid=_root, getegid=_root)
    # The C library's version counts from the build.
    replace_builtins(time, process_time=time.monotonic, process_time_ns=time.monotonic_ns)
