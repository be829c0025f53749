"""`sandbox="cohab"` for Inspect. Its entry point imports this module."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import logging
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Literal, overload

from inspect_ai.tool import ToolError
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
from inspect_ai.util._sandbox._framework_operation import in_framework_sandbox_operation
from pydantic import BaseModel

from . import _compose
from ._commands import as_output, raising_host_faults
from ._container import Container, UserError, working_dir
from ._errors import ClosedError, GuestError, InfrastructureError, InvalidError, TimedOutError
from ._guests import Process
from ._inspect_plan import DOCKER_FILES, SETTINGS_FILE, CohabConfig, Plan
from ._sandbox import Sandbox
from ._values import PIPE, Output

__all__ = ["CohabConfig", "CohabEnvironment"]

# A launch over a limit fails, but Inspect expects a command to wait. So commands queue here, far
# enough below the limit that each one can still run a pipeline.
_GUESTS_PER_COMMAND = 8
_COMMANDS_IN_ALL_SAMPLES = 512
# Inspect passes the value that `task_init` sets on to the samples with that configuration.
_IMAGES: ContextVar[_compose.Images] = ContextVar("cohab.inspect.images")
_log = logging.getLogger("cohab")


@sandboxenv(name="cohab")
class CohabEnvironment(SandboxEnvironment):
    """One sample's sandbox. `sandbox().as_type(CohabEnvironment).sandbox` is the cohab one."""

    def __init__(self, sandbox: Sandbox) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._container = Container(sandbox)
        self._usual_output = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        self._service: Process | None = None
        self._secrets = [name for name, _, _ in sandbox._settings["secrets"]]
        guests = sandbox._shared.sandbox.guest_limit()
        self._slots = asyncio.Semaphore(max(1, guests // _GUESTS_PER_COMMAND))

    @classmethod
    def config_files(cls) -> list[str]:
        return [SETTINGS_FILE, *DOCKER_FILES]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return CohabConfig(**config)

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        plan, images = Plan(config), _compose.Images()
        if unused := plan.unused_file():
            _log.warning("%s", unused)
        _IMAGES.set(images)
        # Build now, so that a failing build fails once and not in every sample.
        if not plan.varies_by_sample():
            await plan.image(plan.service({}), images)

    @classmethod
    async def task_cleanup(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool
    ) -> None:
        if not cleanup:
            _log.warning("--no-sandbox-cleanup keeps nothing: cohab's sandboxes end with Inspect")

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        plan = Plan(config)
        service = plan.service(metadata)
        sandbox = await (await plan.sandbox(service, _IMAGES.get(_compose.Images()))).open()
        try:
            self = cls(sandbox)
            if service is not None:
                with _as_inspects_errors():
                    self._container, self._service = await _compose.start(sandbox, service)
            elif plan.config.image is not None:
                self._container = await Container.of(sandbox, await working_dir(sandbox))
        except BaseException:
            await sandbox.close(grace=0)
            raise
        return {service.name if service else "default": self}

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
        if not self._container.native and _is_preparing_native_tools(cmd):
            raise InvalidError(
                "this tool installs a native program in the sandbox, so it needs an image: "
                "give the task a Dockerfile or a compose file, or set `image` in cohab.toml"
            )

        # Inspect raises its limit for a moment to read a service's request.
        wants_more = self._usual_output < SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE

        async def run(argv: list[str], user: str | None) -> Output:
            directory = self._container.path(cwd) if cwd else self._container.workdir
            if not _is_unicode(directory):
                raise InvalidError("the directory has a lone surrogate, so it is not Unicode")
            process = await self.sandbox.spawn(
                argv,
                stdin=input,
                stdout=PIPE if wants_more else None,
                cwd=directory,
                env=env,
                secrets=self._secrets,
                timeout=timeout,
                user=user,
            )
            async with process:
                return await (_read_past_limit(process) if wants_more else process.wait())

        async with contextlib.AsyncExitStack() as turn:
            # A host fault must fail the sample. Inspect would only show a SandboxUnavailableError
            # to the model, so InfrastructureError is raised.
            turn.enter_context(raising_host_faults(self.sandbox))
            turn.enter_context(_as_inspects_errors())
            if concurrency:
                await turn.enter_async_context(self._slots)
                await turn.enter_async_context(throttle("cohab", _COMMANDS_IN_ALL_SAMPLES))
            try:
                output = await self._container.launch(cmd, user, run)
            except TimedOutError as error:
                message = f"the command timed out after {timeout} s" if timeout else str(error)
                written = error.stderr + error.stdout
                raise SandboxTimeoutError(message, written or None, reason="command") from error
            except (GuestError, InvalidError) as error:
                output = as_output(error)
            except ClosedError as error:
                raise SandboxUnavailableError(str(error)) from error
        if output.exit_code == 126 and output.stderr.endswith(f" {cmd[0]}: Permission denied\n"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        if output.truncated:
            limit = self.sandbox._settings["limits"]["output"]
            limit = f"{limit} bytes" if limit.isdigit() else limit
            raise OutputLimitExceededError(limit, output.stderr + output.stdout)
        stderr = output.stderr
        if not self._container.native and "a job cannot outlive its shell" in stderr:
            stderr += "cohab: a command that goes on in the background needs an image\n"
        return ExecResult(output.exit_code == 0, output.exit_code, output.stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        with raising_host_faults(self.sandbox), _as_inspects_errors():
            await self._container.write(file, contents, user)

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
        limits = SandboxEnvironmentLimits
        with raising_host_faults(self.sandbox), _as_inspects_errors():
            try:
                contents = await self._container.read(file, user, limits.MAX_READ_FILE_SIZE)
            except OSError as error:
                if error.errno != errno.EFBIG:
                    raise
                raise OutputLimitExceededError(limits.MAX_READ_FILE_SIZE_STR, None) from None
        return contents.decode() if text else contents


async def _read_past_limit(process: Process) -> Output:
    """Reads stdout up to Inspect's current limit. The sandbox would truncate it sooner."""
    limits, stdout = SandboxEnvironmentLimits, bytearray()
    while chunk := await process.stdout.read():
        stdout += chunk
        if len(stdout) > limits.MAX_EXEC_OUTPUT_SIZE:
            raise OutputLimitExceededError(limits.MAX_EXEC_OUTPUT_SIZE_STR, None)
    output = await process.wait()
    return Output(output.exit_code, bytes(stdout), output.stderr_bytes)


def _is_preparing_native_tools(cmd: list[str]) -> bool:
    """Whether this is Inspect's own `uname` call, by which it chooses a program to install."""
    return in_framework_sandbox_operation() and any("uname -s" in word for word in cmd)


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)


class _FileError(OSError, ToolError):
    """Inspect shows this error to the model, whereas a plain OSError would end the sample."""

    def __init__(self, *details: object) -> None:
        OSError.__init__(self, *details)
        self.message = str(self)


class _NotADirectoryError(_FileError, NotADirectoryError):
    pass


@contextlib.contextmanager
def _as_inspects_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise SandboxUserUnsupportedError(str(error)) from None
    except UnicodeEncodeError as error:
        raise _FileError(errno.EILSEQ, "A lone surrogate is not Unicode") from error
    except (
        InfrastructureError,
        FileNotFoundError,
        PermissionError,
        IsADirectoryError,
        TimeoutError,
    ):
        raise
    except OSError as error:
        kind = _NotADirectoryError if isinstance(error, NotADirectoryError) else _FileError
        named = () if error.filename is None else (error.filename,)
        raise kind(error.errno, error.strerror, *named) from None
