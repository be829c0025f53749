"""Where installed packages are: the part of CPython's start that `site` and `pyvenv.cfg` decide."""

import os
import posix
import site
import sys

from cohab_python import library

EXECUTABLE = "/usr/bin/python3"
# The shell knows this directory too.
SCRIPTS = f"{library.PREFIX}/bin"
_SITE_PACKAGES = f"{library.ROOT}/site-packages"


def enter(launcher: str | None, *, with_site: bool) -> None:
    """`launcher` is the script through which a virtual environment started this interpreter."""
    if launcher:
        sys.executable = os.path.abspath(launcher)
        prefix = os.path.dirname(os.path.dirname(sys.executable))
        if not os.path.isfile(f"{prefix}/pyvenv.cfg"):
            # A link to the launcher, from outside its environment.
            prefix = os.path.dirname(os.path.dirname(os.path.realpath(launcher)))
        if os.path.isfile(f"{prefix}/pyvenv.cfg"):
            sys.executable = os.path.realpath(launcher)
            sys.prefix = sys.exec_prefix = prefix
            site.PREFIXES[:] = [prefix]
    # Most runs have nothing installed and no PYTHONPATH, so this costs them only one system call.
    if with_site and (launcher or len(sys.path) > 1 or posix.access(_SITE_PACKAGES, os.F_OK)):
        site.addsitepackages(site.venv(None) or set())
        site.execsitecustomize()


def install() -> None:
    sys.executable = vars(sys)["_base_executable"] = EXECUTABLE
    site.PREFIXES[:] = [library.PREFIX]
