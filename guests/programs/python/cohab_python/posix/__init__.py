"""The parts of POSIX that WASI lacks, built on the sandbox's streams and launches.

With pipes, `dup2`, `select` and `waitpid` in place, `subprocess`, `asyncio` and pytest's capture
run nearly unchanged.
"""

from cohab_python.posix import descriptors, files, identity, modes, paths, processes, readiness


def install() -> None:
    descriptors.install()
    files.install()
    modes.install()
    paths.install()
    readiness.install()
    identity.install()
    processes.install()
