"""Plain values that go into a sandbox or come out of it."""

from __future__ import annotations

import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Literal, NamedTuple, TypeAlias, TypedDict

AnyPath: TypeAlias = str | os.PathLike[str]

Event: TypeAlias = dict[str, Any]
"""One event, with the keys that a line of an event log has."""


class Stream(enum.Enum):
    PIPE = enum.auto()
    STDOUT = enum.auto()


PIPE: Final = Stream.PIPE
"""Makes one of a process's streams a pipe that Python writes or reads."""

STDOUT: Final = Stream.STDOUT
"""Sends stderr wherever stdout goes."""


class Limits(TypedDict, total=False):
    """What guests may spend. A number is seconds, bytes or a count; text is "30s" or "256MiB"."""

    timeout: float | str
    memory: int | str
    handles: int
    output: int | str
    message: int | str
    mailbox: int
    disk: int | str
    files: int
    total_memory: int | str
    guests: int
    depth: int
    connections: int
    requests: int
    processes: int
    cpus: int


@dataclass(frozen=True)
class Mount:
    """The directory `host`, which guests see at `guest`."""

    host: AnyPath
    guest: str
    read_only: bool = False


@dataclass(frozen=True)
class Secret:
    """A value that guests never see. The host puts it into their requests to `destinations`."""

    value: str = field(repr=False)
    destinations: Sequence[str]


@dataclass(frozen=True)
class Output:
    """How a process ended, and what it wrote."""

    exit_code: int
    stdout_bytes: bytes
    stderr_bytes: bytes
    truncated: bool = False
    """Whether a stream went over the `output` limit, so that its middle was cut."""

    @property
    def stdout(self) -> str:
        """Its stdout as text, with U+FFFD for what is not UTF-8."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """Its stderr as text, with U+FFFD for what is not UTF-8."""
        return self.stderr_bytes.decode(errors="replace")


class Policy(NamedTuple):
    """A sandbox's network rules, normalised."""

    allow: list[str]
    block: list[str]


class Stat(NamedTuple):
    """What is at a path, and its size in bytes."""

    kind: Literal["file", "directory", "symlink", "other"]
    size: int


class Change(NamedTuple):
    """A path that differs from when the workspace was created."""

    path: str
    kind: Literal["added", "modified", "deleted"]


class Message(str):
    """The text of a message to a Python function."""

    sender: str | None = None
    """The guest that sent it, or None for the sandbox's owner."""


def to_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else data
