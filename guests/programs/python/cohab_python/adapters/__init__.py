"""Changes to modules of the standard library, made once, before the snapshot."""

import logging
import time

from cohab_python import preload, unsupported
from cohab_python.adapters import event_loop, fillers, http_client, locks, popen, recursion
from cohab_python.patching import replace


def install() -> None:
    popen.install()
    event_loop.install()
    http_client.install()
    fillers.install()
    locks.install()
    recursion.install()
    unsupported.install()
    preload.refresh["logging"] = lambda: replace(logging, _startTime=time.time_ns())
