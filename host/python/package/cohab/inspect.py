"""`sandbox="cohab"` for Inspect. Its entry point imports this module."""

from __future__ import annotations

import asyncio
import contextlib
import os
import posixpath
from pathlib import Path
from typing import Any, Literal, cast, overload

import tomllib
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from inspect_ai.util import concurrency as throttle
from pydantic import BaseModel

from ._commands import as_output, inside_sandbox, raising_host_faults
from ._errors import ClosedError, GuestError, InvalidError, TimedOutError
from ._sandbox import Sandbox
from ._values import Limits, Mount, Secret

__all__ = ["CohabConfig", "CohabEnvironment"]

# A launch over a limit fails, but Inspect expects a command to wait its turn. So commands queue
# here, early enough to leave each one room for a pipeline.
_GUESTS_PER_COMMAND = 8
_COMMANDS_IN_ALL_SAMPLES = 512


class CohabConfig(BaseModel, frozen=True, extra="forbid"):
    """The settings of each sample's sandbox. They mean what they mean to `cohab.Sandbox`."""

    env: dict[str, str] = {}
    files: str | None = None
    mounts: list[Mount] = []
    allow: list[str] = []
    block: list[str] = []
    ca_files: list[str] = []
    limits: dict[str, int | float | str] = {}
    programs: dict[str, str] = {}
    secrets: dict[str, list[str]] = {}
    """Names of this process's variables, each with its destinations. Logs never hold the values."""

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


def _sandbox(config: SandboxEnvironmentConfigType | None) -> Sandbox:
    base = Path()
    if isinstance(config, str):
        base = Path(config).parent
        try:
            config = CohabConfig(**tomllib.loads(Path(config).read_text("utf-8-sig")))
        except ValueError as error:
            raise InvalidError(f"{config}: {error}") from None
    config = config or CohabConfig()
    if not isinstance(config, CohabConfig):
        raise TypeError(f"cohab takes a CohabConfig or a TOML file, not {type(config).__name__}")
    if unset := sorted(config.secrets.keys() - os.environ.keys()):
        raise InvalidError(f"the secret {unset[0]} needs a variable of that name, which is not set")
    limits = {"output": SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, **config.limits}
    return Sandbox(
        env=config.env,
        files=None if config.files is None else base / config.files,
        mounts=[Mount(base / mount.host, mount.guest, mount.read_only) for mount in config.mounts],
        allow=config.allow,
        block=config.block,
        ca_files=[base / path for path in config.ca_files],
        limits=cast(Limits, limits),
        programs={name: base / path for name, path in config.programs.items()},
        secrets={name: Secret(os.environ[name], rules) for name, rules in config.secrets.items()},
    )


@sandboxenv(name="cohab")
class CohabEnvironment(SandboxEnvironment):
    """One sample's sandbox. `sandbox().as_type(CohabEnvironment).sandbox` is the cohab one."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._programs = sandbox.programs
        self._secrets = [name for name, _, _ in sandbox._settings["secrets"]]
        guests = sandbox._shared.sandbox.guest_limit()
        self._slots = asyncio.Semaphore(max(1, guests // _GUESTS_PER_COMMAND))

    @classmethod
    def config_files(cls) -> list[str]:
        return ["cohab.toml"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return CohabConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        return {"default": cls(await _sandbox(config).open())}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).sandbox.close(grace=0)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _refuse(user)
        async with contextlib.AsyncExitStack() as turn:
            # Inspect shows the model a SandboxUnavailableError, but this one fails the sample.
            turn.enter_context(raising_host_faults(self.sandbox))
            if concurrency:
                await turn.enter_async_context(self._slots)
                await turn.enter_async_context(throttle("cohab", _COMMANDS_IN_ALL_SAMPLES))
            try:
                output = await self.sandbox.exec(
                    inside_sandbox(cmd, self._programs),
                    stdin=input,
                    cwd=posixpath.join("/", cwd or ""),
                    env=env,
                    secrets=self._secrets,
                    timeout=timeout,
                )
            except TimedOutError as error:
                message = f"the command timed out after {timeout} s" if timeout else str(error)
                written = error.stderr + error.stdout
                raise SandboxTimeoutError(message, written or None, reason="command") from error
            except (GuestError, InvalidError) as error:
                output = as_output(error)
            except ClosedError as error:
                raise SandboxUnavailableError(str(error)) from error
        if output.truncated:
            limit = self.sandbox._settings["limits"]["output"]
            limit = f"{limit} bytes" if limit.isdigit() else limit
            raise OutputLimitExceededError(limit, output.stderr + output.stdout)
        return ExecResult(output.exit_code == 0, output.exit_code, output.stdout, output.stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        _refuse(user)
        with raising_host_faults(self.sandbox):
            await self.sandbox.write(file, contents)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        _refuse(user)
        limits = SandboxEnvironmentLimits
        with raising_host_faults(self.sandbox):
            if (await self.sandbox.stat(file)).size > limits.MAX_READ_FILE_SIZE:
                raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None)
            contents = await self.sandbox.read(file)
        return contents.decode() if text else contents


def _refuse(user: str | None) -> None:
    if user is not None:
        raise SandboxUserUnsupportedError(f"a cohab sandbox has no users, so none is {user!r}")
