"""Translates a compose service into cohab's settings, and refuses unsupported keys."""

from __future__ import annotations

import os
import platform
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from inspect_ai.util import (
    ComposeBuild,
    ComposeConfig,
    ComposeHealthcheck,
    ComposeService,
    is_dockerfile,
)
from inspect_ai.util._sandbox.docker.service import parse_duration

from .._container import check_reference
from .._errors import InvalidError
from .._values import Mount
from . import _resources
from ._document import ARGS, TARGET, read_document, read_variables
from ._images import Build

IDLE = ["tail", "-f", "/dev/null"]

_HONOURED = (
    *("image", "build", "command", "entrypoint", "healthcheck", "tty", "stdin_open"),
    *("working_dir", "user", "environment", "env_file", "x_default"),
    *("mem_limit", "cpus", "deploy", "pids_limit", "shm_size"),
    *("network_mode", "networks", "volumes"),
    # A port is open to the service's own processes anyway, and nothing outlives a sample.
    *("expose", "stop_grace_period"),
)
_PROCESSOR = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine())
# Values that are accepted because a sandbox already behaves that way.
_ALREADY_SO: dict[str, tuple[object, ...]] = {
    "init": (True,),
    "privileged": (False,),
    "read_only": (False,),
    "restart": ("no",),
    "runtime": ("runc",),
    "cgroup": ("private",),
    "pull_policy": ("missing", "if_not_present", "build"),
    "platform": (f"linux/{_PROCESSOR}", f"linux/{platform.machine()}"),
}


@dataclass(frozen=True)
class Healthcheck:
    argv: list[str]
    interval: float
    timeout: float
    retries: int
    start_period: float
    start_interval: float


@dataclass(frozen=True)
class Service:
    """`None` leaves a setting to the image."""

    image: str | Build
    name: str = "default"
    entrypoint: list[str] | None = None
    command: list[str] | None = None
    healthcheck: Healthcheck | None = None
    tty: bool = False
    stdin_open: bool = False
    workdir: str | None = None
    user: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    limits: dict[str, int] = field(default_factory=dict)
    online: bool = False
    mounts: list[Mount] = field(default_factory=list)
    files: list[Mount] = field(default_factory=list)
    """Volumes that are single files. Only a directory can be mounted, so these are copied in."""
    directories: list[str] = field(default_factory=list)


def read_service(source: Path | ComposeConfig, metadata: Mapping[str, object]) -> Service:
    """The service of a Dockerfile, a compose file or its model, for a sample with `metadata`."""
    try:
        if isinstance(source, ComposeConfig):
            return _translate(source, Path.cwd(), os.environ)
        base = source.absolute().parent
        if is_dockerfile(str(source)):
            return Service(Build(base, source.absolute()), command=IDLE)
        variables = read_variables(base / ".env", os.environ) if (base / ".env").is_file() else {}
        variables |= os.environ
        for key, value in metadata.items():
            variables["SAMPLE_METADATA_" + key.upper().replace(" ", "_")] = str(value)
        return _translate(read_document(source, variables), base, variables)
    except (ValueError, OSError) as error:
        where = "ComposeConfig" if isinstance(source, ComposeConfig) else source
        raise InvalidError(f"{where}: {error}") from None


def _translate(document: ComposeConfig, base: Path, variables: Mapping[str, str]) -> Service:
    if len(document.services) != 1:
        names = ", ".join(document.services) or "none"
        raise ValueError(f"cohab runs exactly one of `services`, and there are: {names}")
    [(name, service)] = document.services.items()
    for key, values in _ALREADY_SO.items():
        if (value := getattr(service, key)) not in (None, *values):
            raise ValueError(f"cohab does not support `{key}: {str(value).lower()}`")
    _resources.refuse_others(service, "", *_HONOURED, *_ALREADY_SO)
    env: dict[str, str] = {}
    files = [service.env_file] if isinstance(service.env_file, str) else service.env_file
    for file in files or ():
        env |= read_variables(base / file, variables)
    mounts, directories = _resources.volumes(document, service, base)
    return Service(
        image=_image(service, base, variables),
        name=name,
        entrypoint=_words(service.entrypoint),
        command=_words(service.command),
        healthcheck=_healthcheck(service.healthcheck) if service.healthcheck else None,
        tty=bool(service.tty),
        stdin_open=bool(service.stdin_open),
        workdir=service.working_dir or None,
        user=service.user or None,
        env=env | _pairs(service.environment, variables),
        limits=_resources.limits(service),
        online=_resources.is_online(document, service),
        mounts=[mount for mount in mounts if os.path.isdir(mount.host)],
        files=[mount for mount in mounts if not os.path.isdir(mount.host)],
        directories=directories,
    )


def _image(service: ComposeService, base: Path, variables: Mapping[str, str]) -> str | Build:
    if service.build is None:
        if not service.image:
            raise ValueError("the service needs an `image` or a `build`")
        check_reference(service.image)
        return service.image
    build = ComposeBuild(context=service.build) if isinstance(service.build, str) else service.build
    for key in ("no_cache", "pull"):
        if getattr(build, key):
            raise ValueError(f"cohab does not support `build.{key}`")
    context = base / (build.context or ".")
    if not context.is_dir():
        raise ValueError(f"`build.context` must be a directory, and {build.context} is none")
    args = _pairs(build.extensions.get(ARGS), variables)
    file = context / (build.dockerfile or "Dockerfile")
    return Build(context, file, args, build.extensions.get(TARGET))


def _pairs(
    given: list[str] | dict[str, str | None] | None, variables: Mapping[str, str]
) -> dict[str, str]:
    """Reads variables from a list or a mapping. One with no value takes it from `variables`."""
    if isinstance(given, list):
        parts = (entry.partition("=") for entry in given)
        given = {name: value if equals else None for name, equals, value in parts}
    return {
        name: variables[name] if value is None else value
        for name, value in (given or {}).items()
        if value is not None or name in variables
    }


def _words(command: list[str] | str | None) -> list[str] | None:
    return shlex.split(command) if isinstance(command, str) else command


def _healthcheck(check: ComposeHealthcheck) -> Healthcheck | None:
    match ["CMD-SHELL", check.test] if isinstance(check.test, str) else check.test:
        case ["NONE"]:
            return None
        case ["CMD-SHELL", *words] if words:
            argv = ["/bin/sh", "-c", " ".join(words)]
        case ["CMD", *words] if words:
            argv = words
        case _:
            raise ValueError("`healthcheck.test` must be a command, or start with CMD or CMD-SHELL")
    return Healthcheck(
        argv,
        interval=parse_duration(check.interval or "").seconds or 30,
        timeout=parse_duration(check.timeout or "").seconds or 30,
        retries=check.retries or 3,
        start_period=parse_duration(check.start_period or "").seconds,
        start_interval=parse_duration(check.start_interval or "").seconds or 5,
    )
