"""Deep memoised recursion.

Calls from Python to Python need no stack, but each one through the C version of `lru_cache` does,
and there is room for about a thousand. A program that raises the recursion limit wants more, so it
gets the library's slower version in Python from then on.
"""

import functools
import sys
from types import ModuleType
from typing import Any

from cohab_python import library
from cohab_python.patching import replace, replace_builtins

_set_limit = sys.setrecursionlimit
_DEFAULT_LIMIT = sys.getrecursionlimit()


def install() -> None:
    pure: dict[str, Any] = {"__name__": "functools"}
    # With an empty module in place of the C one, `functools` keeps its pure Python definitions.
    accelerator, sys.modules["_functools"] = sys.modules["_functools"], ModuleType("_functools")
    exec(library.Loader(f"{library.ROOT}/functools.py").get_code("functools"), pure)
    sys.modules["_functools"] = accelerator

    def setrecursionlimit(limit: int, /) -> None:
        _set_limit(limit)
        if limit > _DEFAULT_LIMIT:
            replace(functools, _lru_cache_wrapper=pure["_lru_cache_wrapper"])

    replace_builtins(sys, setrecursionlimit=setrecursionlimit)
