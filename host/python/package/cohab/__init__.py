"""Sandboxes in which many agents work at once.

    async with cohab.Sandbox() as box:
        output = await box.exec(["sh", "-c", "echo hello"])

`cohab.blocking` has the same API for code without an event loop.
"""

from ._cohab import VERSION

__version__ = VERSION

__all__ = [
    "PIPE",
    "STDOUT",
    "Agent",
    "AgentError",
    "BusyError",
    "Change",
    "ClosedError",
    "CohabError",
    "DeadlockError",
    "DeniedError",
    "Event",
    "Events",
    "ForkedProcessError",
    "Forward",
    "GuestError",
    "Host",
    "InfrastructureError",
    "InvalidError",
    "LimitError",
    "Limits",
    "Message",
    "Mount",
    "NotFoundError",
    "Output",
    "PlacementError",
    "Policy",
    "Process",
    "Reader",
    "Sandbox",
    "Secret",
    "Shell",
    "Stat",
    "TimedOutError",
    "TrappedError",
    "View",
    "Writer",
    "blocking",
]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import blocking
    from ._errors import (
        AgentError,
        BusyError,
        ClosedError,
        CohabError,
        DeadlockError,
        DeniedError,
        ForkedProcessError,
        GuestError,
        InfrastructureError,
        InvalidError,
        LimitError,
        NotFoundError,
        PlacementError,
        TimedOutError,
        TrappedError,
    )
    from ._forward import Forward
    from ._guests import Agent, Process, Reader, Writer
    from ._sandbox import Events, Host, Sandbox
    from ._shell import Shell
    from ._values import (
        PIPE,
        STDOUT,
        Change,
        Event,
        Limits,
        Message,
        Mount,
        Output,
        Policy,
        Secret,
        Stat,
    )
    from ._view import View
else:
    # The `cohab` command imports this package too, and asyncio would multiply its start-up time.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'cohab' has no attribute {name!r}")
        from importlib import import_module

        import_module(".blocking", __name__)
        for part in ("errors", "values", "guests", "shell", "view", "forward", "sandbox"):
            names = vars(import_module(f"._{part}", __name__))
            globals().update({public: names[public] for public in __all__ if public in names})
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
