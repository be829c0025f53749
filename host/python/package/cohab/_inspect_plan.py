"""An Inspect task's configuration, in any of its forms, and the sandbox that it describes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import cast

import tomllib
from inspect_ai.util import (
    ComposeConfig,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    is_compose_yaml,
    is_dockerfile,
)
from pydantic import BaseModel, model_validator

from . import _compose
from ._container import is_path
from ._errors import InvalidError
from ._sandbox import Sandbox
from ._values import Limits, Mount, Secret

SETTINGS_FILE = "cohab.toml"
DOCKER_FILES = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yaml",
    "docker-compose.yml",
    "Dockerfile",
]


class CohabConfig(BaseModel, frozen=True, extra="forbid"):
    """The settings of each sample's sandbox. They mean what they mean to `cohab.Sandbox`."""

    image: str | None = None
    docker: str | None = None
    """A Dockerfile or a compose file, to whose service the other settings are added."""
    env: dict[str, str] = {}
    files: str | None = None
    mounts: list[Mount] = []
    allow: list[str] = []
    block: list[str] = []
    ca_files: list[str] = []
    proxy: str | None = None
    limits: dict[str, int | float | str] = {}
    programs: dict[str, str] = {}
    secrets: dict[str, list[str]] = {}
    """Names of this process's variables, each with its destinations. Logs never hold the values."""

    @model_validator(mode="after")
    def _has_one_image(self) -> CohabConfig:
        if self.image is not None and self.docker is not None:
            raise ValueError("give `image` or `docker`, not both")
        return self

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


class Plan:
    """What a task's configuration says, in any of its forms."""

    def __init__(self, config: SandboxEnvironmentConfigType | None) -> None:
        self.base = Path()
        self._file = Path(config) if isinstance(config, str) else None
        self.docker: Path | ComposeConfig | None = None
        if isinstance(config, ComposeConfig):
            self.docker, config = config, None
        elif isinstance(config, str) and _is_for_docker(config):
            self.docker, config = Path(config), None
        elif isinstance(config, str):
            self.base = Path(config).parent
            try:
                config = CohabConfig(**tomllib.loads(Path(config).read_text("utf-8-sig")))
            except ValueError as error:
                raise InvalidError(f"{config}: {error}") from None
        config = config or CohabConfig()
        if not isinstance(config, CohabConfig):
            raise TypeError(
                "cohab takes a CohabConfig, a ComposeConfig or the path of a file, "
                f"not {type(config).__name__}"
            )
        self.config = config
        if config.docker is not None:
            self.docker = self.base / config.docker

    def service(self, metadata: Mapping[str, object]) -> _compose.Service | None:
        if self.docker is None:
            return None
        try:
            return _compose.read_service(self.docker, metadata)
        except InvalidError as error:
            # Inspect may have found the file by itself, for a task that has no use for it.
            if self._file and self._file.name in DOCKER_FILES:
                hint = f"if the task does not name it, an empty {SETTINGS_FILE} leaves it out"
                raise InvalidError(f"{error}; {hint}") from None
            raise

    def varies_by_sample(self) -> bool:
        if not isinstance(self.docker, Path) or not self.docker.is_file():
            return False
        return b"SAMPLE_METADATA_" in self.docker.read_bytes()

    def unused_file(self) -> str | None:
        """A warning if a nearby file seems to apply but is unused. Inspect passes on only one."""
        config = self.config
        if self.docker is not None and config.docker is None:
            directories = self._file.absolute().parents if self._file else [Path.cwd()]
            if found := _first_file(directory / SETTINGS_FILE for directory in directories):
                return (
                    f"{found} does not apply where {self._file or 'a ComposeConfig'} is given; "
                    "to have both, give a CohabConfig whose `docker` names the compose file"
                )
        lacks_image = config.model_fields_set and not (config.image or config.docker)
        beside = _first_file(self.base / name for name in DOCKER_FILES)
        if self._file and lacks_image and beside:
            return (
                f"{beside} is not used, so samples have no image; "
                f'to use it, add docker = "{beside.name}" to {self._file}'
            )
        return None

    async def image(self, service: _compose.Service | None, images: _compose.Images) -> str | None:
        config = self.config
        if service is None:
            image = config.image
            return os.path.abspath(self.base / image) if image and is_path(image) else image
        return await images.obtain(
            service.image,
            allow=config.allow,
            block=config.block,
            ca_files=[self.base / path for path in config.ca_files],
            proxy=config.proxy,
        )

    async def sandbox(self, service: _compose.Service | None, images: _compose.Images) -> Sandbox:
        config, base = self.config, self.base
        if unset := sorted(config.secrets.keys() - os.environ.keys()):
            raise InvalidError(
                f"the secret {unset[0]} needs a variable of that name, which is not set"
            )
        limits: dict[str, object] = {"output": SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE}
        env, allow = config.env, config.allow
        mounts = [Mount(base / mount.host, mount.guest, mount.read_only) for mount in config.mounts]
        if service is not None:
            # Docker has no timeout for commands.
            limits |= {"timeout": "24h", **service.limits}
            env, mounts = service.env | env, service.mounts + mounts
            allow = ["*", *allow] if service.online else allow
        return Sandbox(
            image=await self.image(service, images),
            env=env,
            files=None if config.files is None else base / config.files,
            mounts=mounts,
            allow=allow,
            block=config.block,
            ca_files=[base / path for path in config.ca_files],
            proxy=config.proxy,
            limits=cast(Limits, limits | config.limits),
            programs={name: base / path for name, path in config.programs.items()},
            secrets={name: Secret(os.environ[name], to) for name, to in config.secrets.items()},
        )


def _is_for_docker(path: str) -> bool:
    return is_dockerfile(path) or is_compose_yaml(path) or path.endswith((".yaml", ".yml"))


def _first_file(paths: Iterable[Path]) -> Path | None:
    return next((path for path in paths if path.is_file()), None)
