"""Reads a compose file into Inspect's `ComposeConfig`."""

import re
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml  # type: ignore[import-untyped]
from dotenv.parser import parse_stream
from inspect_ai.util import ComposeConfig
from pydantic import TypeAdapter, ValidationError

from ._variables import interpolate

# Docker accepts these `build` keys but `ComposeConfig` does not, so they are stored as extensions.
ARGS, TARGET = "x-args", "x-target"


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """Leaves `no`, `12:30`, `007` and dates as text, where YAML 1.1 would convert them."""

    yaml_implicit_resolvers: ClassVar[dict[str, object]] = {}


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)

_SINGLE_QUOTED = re.compile(r"[^=]*=\s*'")


def is_on(flag: object) -> bool:
    """A flag in any of Compose's spellings, such as `true` or `no`."""
    return TypeAdapter(bool).validate_python(flag or False)


def read_variables(path: Path, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables of an `env_file` or a `.env`, whose values may refer to `variables`."""
    found: dict[str, str] = {}
    known = ChainMap(dict(variables), found)
    with path.open(encoding="utf-8-sig") as file:
        for name, value, original, is_malformed in parse_stream(file):
            if is_malformed:
                raise ValueError(f"line {original.line} of {path.name} is not NAME=VALUE")
            if name and value is not None:
                is_literal = _SINGLE_QUOTED.match(original.string)
                found[name] = value if is_literal else interpolate(value, known)
            elif name and name in variables:
                found[name] = variables[name]
    return found


def read_document(path: Path, variables: Mapping[str, str]) -> ComposeConfig:
    """Raises ValueError, naming the key, for anything that `ComposeConfig` does not support."""
    try:
        document = interpolate(yaml.load(path.read_text("utf-8-sig"), _Loader), variables)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not YAML: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("services"), dict):
        raise ValueError("it needs a table of `services`")
    # Compose itself no longer reads `version`, and Inspect replaces `name`.
    document = {key: value for key, value in document.items() if key not in ("version", "name")}
    for service in document["services"].values():
        if isinstance(service, dict):
            _fit_to_model(service, path.parent)
    try:
        return ComposeConfig.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:3]))
        cause = first["msg"].replace("Value error, Unknown field:", "cohab does not support")
        raise ValueError(f"{where}: {cause}" if where else cause) from None


def _fit_to_model(service: dict[str, Any], base: Path) -> None:
    if isinstance(files := service.get("env_file"), list):
        service["env_file"] = [name for entry in files for name in _env_file(entry, base)]
    for key in ("user", "mem_limit"):
        if key in service:
            service[key] = _text(service[key])
    if isinstance(environment := service.get("environment"), dict):
        service["environment"] = {name: _text(value) for name, value in environment.items()}
    if isinstance(build := service.get("build"), dict):
        if isinstance(args := build.pop("args", None), dict):
            args = {name: _text(value) for name, value in args.items()}
        build[ARGS], build[TARGET] = args, build.pop("target", None)
    if isinstance(check := service.get("healthcheck"), dict) and is_on(check.pop("disable", None)):
        del service["healthcheck"]


def _env_file(entry: object, base: Path) -> list[object]:
    """The path of an entry of `env_file`, or none if that is optional and missing."""
    if not isinstance(entry, dict):
        return [entry]
    if other := entry.keys() - {"path", "required"}:
        raise ValueError(f"cohab does not support `env_file.{other.pop()}`")
    is_wanted = is_on(entry.get("required", True)) or (base / str(entry.get("path"))).exists()
    return [entry.get("path")] if is_wanted else []


def _text(value: object) -> object:
    """Converts a YAML number or boolean to text, as Compose does."""
    return str(value).lower() if isinstance(value, int | float) else value
