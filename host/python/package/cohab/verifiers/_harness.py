"""Plays a verifiers seat with the bundled `llm` agent, which needs no image."""

from __future__ import annotations

from typing import Any, Literal

from verifiers.v1.clients import ModelContext
from verifiers.v1.configs.harness import HarnessConfig
from verifiers.v1.errors import SandboxError
from verifiers.v1.harness import Harness, HarnessSession
from verifiers.v1.runtimes import ProgramResult, Runtime
from verifiers.v1.task import TaskData
from verifiers.v1.trace import Trace
from verifiers.v1.types import Messages

from .._errors import AgentError, ClosedError, GuestError
from .._guests import Agent
from ._backend import CohabBackend

_TOOLS = ("bash", "read_file", "write_file", "edit_file")
# verifiers counts turns and tokens itself, and records reaching its limits as a stop, not an error.
_NO_LIMITS = {"MAX_TURNS": str(2**32 - 1), "MAX_TOTAL_TOKENS": str(2**63)}
# A rollout need not have a deadline, and verifiers can run a failed one again.
_RETRIES = {"MAX_RETRIES": "5"}
_APIS = {"chat_completions": "chat", "responses": "responses", "anthropic_messages": "messages"}
# The agent's errors that are the model's own doing. verifiers' harnesses score such a rollout.
_MODEL_STOPS = (
    "the model's context is full",
    "the model reached its output limit",
    "the model's answer is empty",
    "the model tried to call a tool",
    "the server's content filter",
)


class LlmHarnessConfig(HarnessConfig):
    """`env` takes the `llm` agent's settings, and `disabled_tools` the names of its tools."""

    id: str = "cohab-llm"
    dialect: Literal["chat_completions", "responses", "anthropic_messages"] = "chat_completions"


class LlmHarness(Harness[LlmHarnessConfig]):
    APPENDS_SYSTEM_PROMPT = True
    NEEDS_CONTAINER = False

    async def session(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
        tool_interception_url: str | None = None,
    ) -> HarnessSession:
        backend = runtime.backend
        if not isinstance(backend, CohabBackend):
            raise ValueError(f"the cohab-llm harness needs the cohab runtime, not {runtime.type}")
        if runtime.user is not None:
            raise ValueError(
                f"the cohab-llm harness cannot run as the agent_user {runtime.user!r}; "
                "use one of verifiers' own harnesses"
            )
        disabled = set(self.config.disabled_tools or ())
        if unknown := disabled.difference(_TOOLS):
            raise ValueError(f"there is no tool {min(unknown)!r} to disable; there are {_TOOLS}")
        if "LLM_API" in self.config.resolved_env:
            raise ValueError("the harness sets LLM_API; choose the API with its `dialect`")
        env = {
            **_NO_LIMITS,
            **_RETRIES,
            "TOOLS": ",".join(tool for tool in _TOOLS if tool not in disabled),
            **self.config.resolved_env,
            **({"SYSTEM_PROMPT": data.system_prompt} if data.system_prompt else {}),
            "LLM_API": _APIS[self.config.dialect],
            "MODEL": ctx.model,
            "OPENAI_BASE_URL": endpoint,
            "OPENAI_API_KEY": secret,
        }
        if self.config.dialect == "anthropic_messages":
            # A task's own values would otherwise win, and the trace would miss every turn.
            env |= {"ANTHROPIC_BASE_URL": endpoint, "ANTHROPIC_API_KEY": secret}
        session = _Session(self, ctx, trace, runtime, endpoint, secret, mcp_urls, data)
        session.backend = backend
        # A session stays open while its rollout is scored, which may need another policy.
        session.agent = await backend.agent(
            runtime, "llm", env, lambda: session.agent is not None and not trace.is_completed
        )
        return session

    async def cleanup(self, trace: Trace[Any, Any], runtime: Runtime) -> None:
        """Fails a rollout that was scored in spite of a fault of the host.

        verifiers ignores the harness's error once a limit or a timeout has stopped the rollout.
        """
        backend = runtime.backend
        if not trace.ok or not isinstance(backend, CohabBackend) or backend.stopped:
            return
        if fault := backend.sandbox.infrastructure_error:
            trace.rewards.clear()
            trace.record_error(SandboxError(str(fault)))

    async def launch(
        self,
        ctx: ModelContext,
        trace: Trace[Any, Any],
        runtime: Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: TaskData,
    ) -> ProgramResult:
        session = await self.session(ctx, trace, runtime, endpoint, secret, mcp_urls, data)
        try:
            return await session._run(None)
        finally:
            await session.close()


class _Session(HarnessSession):
    """One agent for the whole rollout. It keeps the conversation between the user's turns."""

    agent: Agent | None = None
    backend: CohabBackend

    async def _run(self, messages: Messages | None) -> ProgramResult:
        text = _text(self.data.prompt if messages is None else messages)
        if self.agent is None:
            raise ClosedError("the rollout's agent has been stopped")
        try:
            with self.backend.checked():
                return ProgramResult(0, await self.agent.ask(text), "")
        except (AgentError, GuestError) as error:
            is_stop = isinstance(error, AgentError) and str(error).startswith(_MODEL_STOPS)
            return ProgramResult(0 if is_stop else 1, "", str(error))
        except BaseException:
            # Out of time: it must not go on writing files while they are scored.
            await self._stop()
            raise

    async def close(self) -> None:
        await super().close()
        await self._stop()

    async def _stop(self) -> None:
        # The handle goes too, since it would keep the sandbox's snapshot in the store.
        agent, self.agent = self.agent, None
        if agent is not None:
            await agent.stop()


def _text(prompt: str | Messages | None) -> str:
    if isinstance(prompt, str):
        return prompt
    if prompt and len(prompt) == 1 and prompt[0].role == "user":
        content = prompt[0].content
        if isinstance(content, str):
            return content
    raise ValueError("the cohab-llm harness takes one user message of plain text per turn")
