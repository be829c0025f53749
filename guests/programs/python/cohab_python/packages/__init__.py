"""Changes to packages from outside the standard library, made as a run imports them."""

from cohab_python.packages import httpcore, importing, pip, urllib3


def install() -> None:
    urllib3.install()
    httpcore.install()
    pip.install()
    importing.install()
