"""`strftime` as glibc has it. WASI's gives an empty string for a format with anything unknown."""

import re
import time
from typing import Any

from cohab_python.patching import replace_builtins

_strftime = time.strftime

_DIRECTIVE = re.compile(r"%([-_0^#]*)(\d*)[EO]?(.?)", re.DOTALL)
_TEXTS = "aAbBcDFhnprRtTxXzZ%"
# The width and the padding of each number.
_NUMBERS = {
    **dict.fromkeys("dgHImMSUVWy", (2, "0")),
    **dict.fromkeys("ekl", (2, " ")),
    **dict.fromkeys("GsuwY", (1, "0")),
    "C": (2, "0"),
    "j": (3, "0"),
}
_SAME_NUMBER = {"k": "H", "l": "I"}
_UNUSUAL = re.compile(f"%(?![{_TEXTS}CdegGHIjmMSuUVwWyY])")


def _expand(directive: re.Match[str], moment: Any) -> str:
    flags, width, letter = directive.groups()
    paddings = [flag for flag in flags if flag in "-_0"]
    padding = paddings[-1] if paddings else ""
    if letter in _NUMBERS:
        digits = str(int(_strftime(f"%{_SAME_NUMBER.get(letter, letter)}", moment)))
        usual_width, usual_fill = _NUMBERS[letter]
        least = max(int(width or 0), 0 if padding == "-" else usual_width)
        return digits.rjust(least, {"": usual_fill, "0": "0"}.get(padding, " "))
    if letter == "P":
        text = _strftime("%p", moment).lower()
    elif letter and letter in _TEXTS:
        text = _strftime(f"%{letter}", moment)
        if "#" in flags and letter in "pZ":
            text = text.lower()
        elif "^" in flags or ("#" in flags and letter in "aAbBh"):
            text = text.upper()
    else:
        text = directive[0]
    return text.rjust(int(width or 0), "0" if padding == "0" else " ")


def strftime(format: str, /, *moment: Any) -> str:
    if not isinstance(format, str) or len(moment) > 1 or not _UNUSUAL.search(format):
        return _strftime(format, *moment)
    (when,) = moment or [time.localtime()]
    return _DIRECTIVE.sub(lambda directive: _expand(directive, when), format)


def install() -> None:
    replace_builtins(time, strftime=strftime)
