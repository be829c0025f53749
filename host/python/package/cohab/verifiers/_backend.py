"""One cohab sandbox as a verifiers runtime. Each `Runtime` that borrows it is a view."""

from __future__ import annotations

import contextlib
import errno
import logging
import posixpath
from collections.abc import AsyncIterator, Callable, Iterator
from typing import cast

from verifiers.v1.errors import SandboxError
from verifiers.v1.runtimes import (
    CustomRuntimeInfo,
    NetworkPolicyConfig,
    ProgramResult,
    Runtime,
    RuntimeBackend,
    RuntimeProcess,
)

from .._commands import as_output, raising_host_faults
from .._container import Container, UserError
from .._errors import CohabError, GuestError, InfrastructureError, InvalidError
from .._guests import Agent
from .._sandbox import Sandbox
from .._tasks import untie_from_task
from .._values import PIPE, Limits, Policy
from .._view import View
from ._config import CohabConfig, check_task, limits
from ._phases import Phases
from ._policy import translate
from ._process import StreamedProcess
from ._relay import Relay

_log = logging.getLogger("cohab")


class CohabBackend(RuntimeBackend):
    config_class = CohabConfig
    is_local = True
    SUPPORTS_TASK_IMAGES = True
    SUPPORTS_USER_SWITCHING = True
    SUPPORTS_PORT_EXPOSURE = True

    def __init__(self, config: CohabConfig, name: str | None = None) -> None:
        super().__init__(name)
        if config.image is not None and config.workdir is None:
            # As in verifiers' Docker runtime. Its other parts read the directory from here.
            config = config.model_copy(update={"workdir": "/app"})
        self.config = config
        self.info = CustomRuntimeInfo(**config.model_dump())
        self.workdir = posixpath.join("/", config.workdir or "")
        self._limits = cast(Limits, limits(config))
        self._relay = Relay()
        own = translate(config)
        self._rollout = self._setup = self._with_relay(own)
        is_wider = own.block or not set(config.setup_allow) <= set(own.allow)
        if config.image is not None and config.setup_allow and is_wider:
            # Set-up has no way to the model, so no agent can work under its policy.
            self._setup = Policy(sorted({*own.allow, *config.setup_allow}), [])
        first = Container(self._create(self._setup, config.image, config.files), self.workdir)
        self._phases = Phases(first, self._setup, self._create)

    @property
    def sandbox(self) -> Sandbox:
        """The cohab sandbox, once started. With an image, a change of policy replaces it."""
        return self._phases.container.sandbox

    def _with_relay(self, policy: Policy) -> Policy:
        return Policy(sorted({*policy.allow, self._relay.origin}), sorted(set(policy.block)))

    def _create(self, policy: Policy, image: str | None, files: str | None = None) -> Sandbox:
        return Sandbox(
            image=image,
            files=files,
            allow=policy.allow,
            block=policy.block,
            gate=self.config.gate,
            ca_files=self.config.ca_files,
            proxy=self.config.proxy,
            limits=self._limits,
            programs=self.config.programs,
        )

    async def start(self) -> None:
        with as_sandbox_errors():
            check_task(self.config)
            await self.sandbox.open()
            self.info.id = self.sandbox.id
            self._phases.container = await Container.of(self.sandbox, self.workdir)

    async def teardown(self) -> None:
        try:
            await self._phases.close()
        finally:
            await self._relay.close()

    def view(self, runtime: Runtime) -> View:
        """The sandbox with the environment of one borrower."""
        return self.sandbox.with_env(runtime.process_env({}))

    @contextlib.contextmanager
    def checked(self) -> Iterator[None]:
        """Raises SandboxError in place of the block's result, if the host has ever failed here."""
        try:
            with raising_host_faults(self.sandbox):
                yield
        except InfrastructureError as error:
            raise SandboxError(str(error)) from error

    @contextlib.asynccontextmanager
    async def _use(self, *words: str) -> AsyncIterator[Container]:
        """The container, for a call that gives the sandbox `words`."""
        # A harness or a tool server is told the relay's address, and belongs to the rollout.
        is_rollouts = any(self._relay.origin in word for word in words)
        if is_rollouts:
            await self._relay.serve()
        while True:
            if is_rollouts and self._is_setting_up():
                with as_sandbox_errors():
                    await self._phases.require(self._rollout, after_calls=True)
            async with self._phases.use() as container:
                # Another borrower's set-up may have begun meanwhile.
                if is_rollouts and self._is_setting_up():
                    continue
                try:
                    with self.checked():
                        yield container
                except UserError as error:
                    raise SandboxError(str(error)) from None
                return

    def _is_setting_up(self) -> bool:
        return self._phases.policy == self._setup != self._rollout

    async def run(self, runtime: Runtime, argv: list[str], env: dict[str, str]) -> ProgramResult:
        async with self._use(*argv, *env.values()) as container:
            if not container.native and any(self.scripts_dir in word for word in argv):
                raise SandboxError(
                    "a uv script is a native program, so it needs an image: set the runtime's "
                    "`image`, or use the harness cohab-llm in place of one of verifiers' own"
                )
            view = self.view(runtime)
            try:
                output = await container.launch(
                    argv,
                    runtime.user,
                    lambda argv, user: view.exec(argv, env=env, cwd=self.workdir, user=user),
                )
            except (GuestError, InvalidError) as error:
                output = as_output(error)
        return ProgramResult(output.exit_code, output.stdout, output.stderr)

    async def exec(self, runtime: Runtime, argv: list[str], env: dict[str, str]) -> RuntimeProcess:
        async with self._use(*argv, *env.values()) as container:
            view = self.view(runtime)
            process = await container.launch(
                argv,
                runtime.user,
                lambda argv, user: view.spawn(
                    argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env, cwd=self.workdir, user=user
                ),
            )
            # It outlives a borrower that is cancelled later, as servers must.
            untie_from_task(process._stopper)
            self._phases.keep(process.name, lambda: process.running)
        return StreamedProcess(process, self.checked)

    async def run_background(
        self, runtime: Runtime, argv: list[str], env: dict[str, str], log: str
    ) -> None:
        if not self._phases.container.native:
            return await super().run_background(runtime, argv, env, log)
        # As a job it is no guest, so it holds no turn under `per-agent`.
        script = 'exec 3> "$0" && { "$@" >&3 2>&3 3>&- < /dev/null & }'
        started = await self.run(runtime, ["sh", "-c", script, log, *argv], env)
        if started.exit_code != 0:
            raise SandboxError(f"cannot start {argv[0]} in the background: {started.stderr}")

    async def agent(
        self, runtime: Runtime, program: str, env: dict[str, str], is_needed: Callable[[], bool]
    ) -> Agent:
        """Starts a bundled or registered agent for one borrower. It keeps the policy as it is."""
        async with self._use(*env.values()):
            agent = await self.view(runtime).agent(program, env=env, cwd=self.workdir)
            self._phases.keep(agent.name, is_needed)
        return agent

    async def read(self, runtime: Runtime, path: str, max_bytes: int | None = None) -> bytes:
        try:
            async with self._use() as container:
                return await container.read(path, runtime.user, max_bytes)
        except OSError as error:
            if error.errno == errno.EFBIG:
                return await super().read(runtime, path, max_bytes)
            raise SandboxError(str(error)) from error

    async def write(self, runtime: Runtime, path: str, data: bytes) -> None:
        async with self._use() as container:
            await container.write(path, data, runtime.user)

    def host_url(self, url: str) -> str:
        return self._relay.route(url)

    async def prepare_setup(self) -> None:
        """Widens the policy for set-up, unless that would cost another borrower its processes."""
        if self._setup == self._rollout:
            return
        with as_sandbox_errors():
            live = await self._phases.enter(self._setup, after_calls=False)
        if live:
            _log.warning("set-up gets no more network than the rollout, as %s is live", live[0])

    async def prepare_execution(
        self, routes: list[str] | None, network: NetworkPolicyConfig | None = None
    ) -> None:
        wanted = NetworkPolicyConfig() if routes is None else network or self.config
        policy = self._with_relay(translate(wanted))
        if self.config.image is None and policy != self._rollout:
            raise SandboxError(
                "without an image, a cohab sandbox's network policy never changes: it is "
                f"{_rules(self.config)}, and cannot become {_rules(wanted)}"
            )
        if routes is None and policy != self._rollout:
            policy = self._with_relay(Policy(["*", *self.config.setup_allow], []))
        with as_sandbox_errors():
            await self._phases.require(policy, after_calls=self._is_setting_up())
        if routes:
            await self._relay.serve()

    async def expose(self, port: int) -> str:
        with as_sandbox_errors():
            async with self._use() as container:
                return "http://{}:{}".format(*(await container.sandbox.forward(port)).address)


@contextlib.contextmanager
def as_sandbox_errors() -> Iterator[None]:
    """For work on the sandbox itself, where no failure is a command's."""
    try:
        yield
    except (CohabError, OSError) as error:
        raise SandboxError(str(error)) from error


def _rules(policy: NetworkPolicyConfig) -> str:
    return f"allow={sorted(set(policy.allow))} block={sorted(set(policy.block))}"
