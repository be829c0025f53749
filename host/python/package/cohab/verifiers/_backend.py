"""One cohab sandbox as a verifiers runtime. Each `Runtime` that borrows it is a view."""

from __future__ import annotations

import contextlib
import posixpath
from collections.abc import AsyncIterator, Iterator
from typing import cast

from pydantic import Field, model_validator
from verifiers.v1.errors import SandboxError
from verifiers.v1.runtimes import (
    CustomRuntimeConfig,
    CustomRuntimeInfo,
    NetworkPolicyConfig,
    ProgramResult,
    Runtime,
    RuntimeBackend,
    RuntimeProcess,
)

from .._commands import as_output, inside_sandbox, raising_host_faults
from .._errors import GuestError, InfrastructureError, InvalidError
from .._guests import Process, Reader
from .._sandbox import Sandbox
from .._tasks import untie_from_task
from .._values import PIPE, Limits
from .._view import View
from ._policy import translate
from ._relay import Relay


class CohabConfig(CustomRuntimeConfig, NetworkPolicyConfig):
    """`allow` and `block` mean what they mean to verifiers, so the default is the open internet."""

    import_path: str = "cohab.verifiers.CohabBackend"
    workdir: str | None = None
    """Where commands start. None is the task's `workdir`, or `/`."""
    files: str | None = None
    """A directory on the host that is copied into the workspace."""
    limits: dict[str, int | float | str] = Field(default_factory=dict)
    """As for `cohab.Sandbox`. `timeout` is a day unless given, as verifiers has its own."""
    programs: dict[str, str] = Field(default_factory=dict)
    """Components on the host, by the names that commands call them."""

    @model_validator(mode="after")
    def _can_be_enforced(self) -> CohabConfig:
        translate(self)
        return self


class CohabBackend(RuntimeBackend):
    config_class = CohabConfig
    is_local = True

    sandbox: Sandbox
    """The cohab sandbox, once started."""

    def __init__(self, config: CohabConfig, name: str | None = None) -> None:
        super().__init__(name)
        self.config = config
        self.info = CustomRuntimeInfo(**config.model_dump())
        self.workdir = posixpath.join("/", config.workdir or "")
        self._relay = Relay()
        policy = translate(config)
        self.sandbox = Sandbox(
            files=config.files,
            allow=[*policy.allow, self._relay.origin],
            block=policy.block,
            limits=cast(Limits, {"timeout": "24h", **config.limits}),
            programs=config.programs,
        )

    async def start(self) -> None:
        with host_faults_as_sandbox_errors():
            await self.sandbox.open()
        self.info.id = self.sandbox.id
        if self.workdir != "/":
            with self.checked():
                await self.sandbox.mkdir(self.workdir)

    async def teardown(self) -> None:
        try:
            await self.sandbox.close(grace=0)
        finally:
            await self._relay.close()

    def view(self, runtime: Runtime) -> View:
        """The sandbox with the environment of one borrower."""
        return self.sandbox.with_env(runtime.env)

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        """Raises SandboxError in place of the block's result, if the host has ever failed here."""
        with host_faults_as_sandbox_errors(), raising_host_faults(self.sandbox):
            yield

    async def run(self, runtime: Runtime, argv: list[str], env: dict[str, str]) -> ProgramResult:
        argv = inside_sandbox(argv, self.sandbox.programs)
        with self.checked():
            try:
                output = await self.view(runtime).exec(argv, env=env, cwd=self.workdir)
            except (GuestError, InvalidError) as error:
                output = as_output(error)
        return ProgramResult(output.exit_code, output.stdout, output.stderr)

    async def exec(self, runtime: Runtime, argv: list[str], env: dict[str, str]) -> RuntimeProcess:
        argv = inside_sandbox(argv, self.sandbox.programs)
        with host_faults_as_sandbox_errors():
            process = await self.view(runtime).spawn(
                argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd=self.workdir
            )
        # It outlives a borrower that is cancelled later, as servers must.
        untie_from_task(process._stopper)
        return _Process(process, self)

    async def read(self, runtime: Runtime, path: str, max_bytes: int | None = None) -> bytes:
        path = posixpath.join(self.workdir, path)
        try:
            with self.checked():
                if max_bytes is not None and (await self.sandbox.stat(path)).size > max_bytes:
                    return await super().read(runtime, path, max_bytes)
                return (await self.sandbox.read(path))[:max_bytes]
        except OSError as error:
            raise SandboxError(str(error)) from error

    async def write(self, runtime: Runtime, path: str, data: bytes) -> None:
        with self.checked():
            await self.sandbox.write(posixpath.join(self.workdir, path), data)

    def host_url(self, url: str) -> str:
        return self._relay.route(url)

    async def prepare_setup(self) -> None:
        """Set-up runs under the policy too, where other runtimes would lift it."""

    async def prepare_execution(
        self, routes: list[str] | None, network: NetworkPolicyConfig | None = None
    ) -> None:
        wanted = NetworkPolicyConfig() if routes is None else network or self.config
        if _rules(wanted) != _rules(self.config):
            raise SandboxError(
                f"a cohab sandbox's network policy never changes: it is {_rules(self.config)}, "
                f"and cannot become {_rules(wanted)}"
            )
        if routes:
            await self._relay.serve()

    async def expose(self, port: int) -> str:
        raise SandboxError("this backend cannot expose a cohab sandbox's port")


@contextlib.contextmanager
def host_faults_as_sandbox_errors() -> Iterator[None]:
    try:
        yield
    except InfrastructureError as error:
        raise SandboxError(str(error)) from error


def _rules(policy: NetworkPolicyConfig) -> str:
    return f"allow={sorted(set(policy.allow))} block={sorted(set(policy.block))}"


class _Process(RuntimeProcess):
    def __init__(self, process: Process, backend: CohabBackend) -> None:
        self._process = process
        self._backend = backend
        self.stdout = _chunks(process.stdout)
        self.stderr = _chunks(process.stderr)

    async def write(self, data: bytes) -> None:
        await self._process.stdin.write(data)

    async def wait(self) -> int:
        with self._backend.checked():
            try:
                return (await self._process.wait()).exit_code
            except GuestError as error:
                return as_output(error).exit_code

    async def poll(self) -> int | None:
        return None if self._process.running else await self.wait()

    async def kill(self) -> None:
        self._process.kill()

    terminate = kill


async def _chunks(reader: Reader) -> AsyncIterator[bytes]:
    while chunk := await reader.read():
        yield chunk
