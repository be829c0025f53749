"""The `python3` command.

componentize-py imports this module once, at build time, and saves the memory that results. Every
run starts from that snapshot, at `Run.run`. So whatever is done on import costs a run nothing, and
must keep no environment, clock reading or random state.
"""

import sys

from cohab_python import library, preload

# Writing bytecode asks the host for file modes, and the build has no host. Each run resets this.
sys.dont_write_bytecode = True
library.install()
with preload.recording():
    from cohab_python import posix

    # Before the library's modules are imported, since they look at what `os` offers.
    posix.install()

    from cohab_python import compression
    from cohab_python.http import tls

    # Likewise, they look at whether `bz2`, `lzma` and `ssl` import.
    compression.install()
    sys.modules["_ssl"] = tls

    from cohab_python import adapters, environment, interpreter, packages
    from wit_world import exports

    environment.install()
    adapters.install()
    packages.install()
    preload.import_common_modules()
preload.park()


class Run(exports.Run):
    def run(self) -> None:
        interpreter.main()
