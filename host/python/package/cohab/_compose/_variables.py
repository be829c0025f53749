"""Compose's `$NAME` and `${NAME:-default}`, which Inspect's parser leaves as they are."""

import re
from collections.abc import Mapping
from typing import Any

_START = re.compile(r"\$(?:\$|([A-Za-z_]\w*)|\{)", re.ASCII)
_BRACED = re.compile(r"([A-Za-z_]\w*)(?:(:?)([-+?])(.*))?", re.ASCII | re.DOTALL)


def interpolate(value: Any, variables: Mapping[str, str]) -> Any:
    """`value`, with the variables put into each string. Keys are left alone."""
    if isinstance(value, dict):
        return {key: interpolate(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [interpolate(item, variables) for item in value]
    return _expand(value, variables) if isinstance(value, str) else value


def _expand(text: str, variables: Mapping[str, str]) -> str:
    parts, position = [], 0
    while match := _START.search(text, position):
        parts.append(text[position : match.start()])
        position = match.end()
        if match[0] == "${":
            end = _closing_brace(text, position)
            parts.append(_braced(text[position:end], variables))
            position = end + 1
        else:
            parts.append(variables.get(match[1], "") if match[1] else "$")
    return "".join(parts) + text[position:]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for index in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[index], 0)
        if depth == 0:
            return index
    raise ValueError(f"{text!r} has a `${{` that is never closed")


def _braced(inside: str, variables: Mapping[str, str]) -> str:
    if not (match := _BRACED.fullmatch(inside)):
        raise ValueError(f"`${{{inside}}}` is not a variable; write `$$` for a dollar sign")
    name, colon, operator, other = match.groups()
    value = variables.get(name, "")
    is_set = bool(value) if colon else name in variables
    if operator == "+":
        return _expand(other, variables) if is_set else ""
    if is_set or operator is None:
        return value
    if operator == "?":
        raise ValueError(f"the variable {name} needs a value: {_expand(other, variables)}")
    return _expand(other, variables)
