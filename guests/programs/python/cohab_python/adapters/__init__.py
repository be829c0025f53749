"""Changes to modules of the standard library, made once, before the snapshot."""

import logging
import time

from cohab_python import preload, unsupported
from cohab_python.adapters import (
    event_loop,
    fillers,
    locks,
    popen,
    recursion,
    servers,
    time_formats,
    virtual_environments,
)
from cohab_python.http import standard_library
from cohab_python.patching import replace


def install() -> None:
    popen.install()
    event_loop.install()
    standard_library.install()
    fillers.install()
    locks.install()
    recursion.install()
    servers.install()
    time_formats.install()
    virtual_environments.install()
    unsupported.install()
    preload.refresh["logging"] = lambda: replace(logging, _startTime=time.time_ns())
