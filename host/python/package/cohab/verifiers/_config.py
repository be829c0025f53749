"""The runtime's settings, and what they and a task's resources mean to a sandbox."""

from __future__ import annotations

import logging
import math
from typing import Literal

from pydantic import Field, PrivateAttr, model_validator
from verifiers.v1.runtimes import CustomRuntimeConfig, NetworkPolicyConfig

from .._container import check_reference
from .._errors import InvalidError
from ._policy import translate

_log = logging.getLogger("cohab")


class CohabConfig(CustomRuntimeConfig, NetworkPolicyConfig):
    """`allow` and `block` mean what they mean to verifiers, so the default is the open internet."""

    import_path: str = "cohab.verifiers.CohabBackend"
    image: str | None = None
    """The image for tasks that name none. Without one there are only the bundled programs."""
    workdir: str | None = None
    """Where commands start. None is the task's `workdir`, or `/app` with an image, or `/`."""
    cpu: float | None = Field(None, gt=0)
    """Processors, rounded up. None is the task's, as for `memory`, `disk` and `gpu`."""
    memory: float | None = Field(None, gt=0)
    """In GiB."""
    disk: float | None = Field(None, gt=0)
    """In GiB."""
    gpu: str | None = None
    """Declared so that a task which needs one is refused."""
    setup_allow: list[str] = Field(default_factory=lambda: ["*"])
    """With an image, cohab's rules for what set-up may reach beyond the rollout's policy."""
    gate: Literal["per-connection", "per-agent"] = "per-connection"
    ca_files: list[str] = Field(default_factory=list)
    proxy: str | None = None
    files: str | None = None
    """A directory on the host that is copied into the workspace."""
    limits: dict[str, int | float | str] = Field(default_factory=dict)
    """As for `cohab.Sandbox`. `timeout` is a day unless given, as verifiers has its own."""
    programs: dict[str, str] = Field(default_factory=dict)
    """Components on the host, by the names that commands call them."""

    # verifiers puts a task's image in a copy, without validating it again.
    _own_image: str | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _can_be_enforced(self) -> CohabConfig:
        translate(self)
        self._own_image = self.image
        return self


def check_task(config: CohabConfig) -> None:
    """Refuses what a task has asked for, if it cannot be had."""
    if config.image is None:
        for name in ("cpu", "gpu"):
            if getattr(config, name):
                _log.warning("a cohab sandbox without an image cannot honour `%s`", name)
        return
    if config.image != config._own_image:
        check_reference(config.image)
    if config.gpu:
        raise InvalidError(f"cohab has no `gpu` to give, and {config.gpu!r} is asked for")


def limits(config: CohabConfig) -> dict[str, int | float | str]:
    found: dict[str, int | float | str] = {"timeout": "24h"}
    if config.memory:
        found["memory"] = found["total_memory"] = int(config.memory * 2**30)
    if config.disk:
        found["disk"] = int(config.disk * 2**30)
    if config.image is None:
        return found | config.limits
    if config.cpu:
        found["cpus"] = math.ceil(config.cpu)
    # Tasks read whole test logs from a command's output, which Docker never cuts.
    return found | {"output": "64MiB"} | config.limits
