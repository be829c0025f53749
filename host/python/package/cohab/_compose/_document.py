"""Reads a compose file into Inspect's model of one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from dotenv import dotenv_values
from inspect_ai.util import ComposeConfig
from pydantic import ValidationError

from ._variables import interpolate

# Docker takes these keys of `build` and Inspect's model does not, so they travel as extensions.
ARGS, TARGET = "x-args", "x-target"


def read_variables(path: Path) -> dict[str, str]:
    """The variables of an `env_file`, or of the `.env` beside a compose file."""
    with path.open(encoding="utf-8-sig") as file:
        values = dotenv_values(stream=file)
    return {name: value for name, value in values.items() if value is not None}


def read_document(path: Path, variables: Mapping[str, str]) -> ComposeConfig:
    """Raises ValueError, which names the key, for anything that the model lacks."""
    try:
        document = interpolate(yaml.safe_load(path.read_text("utf-8-sig")), variables)
    except yaml.YAMLError as error:
        raise ValueError(f"it is not YAML: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("services"), dict):
        raise ValueError("it needs a table of `services`")
    # Compose itself no longer reads `version`, and Inspect replaces `name`.
    document = {key: value for key, value in document.items() if key not in ("version", "name")}
    for service in document["services"].values():
        if isinstance(service, dict):
            _fit_to_model(service)
    try:
        return ComposeConfig.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:3]))
        cause = first["msg"].replace("Value error, Unknown field:", "cohab does not support")
        raise ValueError(f"{where}: {cause}" if where else cause) from None


def _fit_to_model(service: dict[str, Any]) -> None:
    for key in ("user", "mem_limit"):
        if key in service:
            service[key] = _text(service[key])
    if isinstance(environment := service.get("environment"), dict):
        service["environment"] = {name: _text(value) for name, value in environment.items()}
    if isinstance(build := service.get("build"), dict):
        if isinstance(args := build.pop("args", None), dict):
            args = {name: _text(value) for name, value in args.items()}
        build[ARGS], build[TARGET] = args, build.pop("target", None)
    if isinstance(check := service.get("healthcheck"), dict) and check.pop("disable", False):
        del service["healthcheck"]


def _text(value: object) -> object:
    """A number or a boolean of YAML's as the text that Compose makes of it."""
    return str(value).lower() if isinstance(value, int | float) else value
