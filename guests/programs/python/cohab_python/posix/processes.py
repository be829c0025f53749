"""Child processes: `waitpid`, `kill` and `system` over the guests that this one launched."""

import errno
import itertools
import os
import signal
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from componentize_py_types import Err
from wit_world.imports import exit as wasi_exit

from cohab_python import waiting
from cohab_python.patching import add, add_builtins, replace_builtins
from cohab_python.posix import descriptors, launching
from cohab_python.posix.channels import Channel, os_error
from cohab_python.resources import drop

WNOHANG = 1
_KILLED = 137
_HARMLESS = (0, signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH)
_FATAL = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGKILL, signal.SIGTERM)


class Child(Channel):
    """As a channel, it is a `pidfd`: readable once the process has ended."""

    def __init__(
        self, command: Sequence[str], env: Mapping[str, str], cwd: str | None, stdio: Sequence[int]
    ) -> None:
        super().__init__()
        self.name = command[0]
        self.process, self._relays = launching.launch(command, env, cwd, stdio)
        self._signal = 0

    def source(self, *, writing: bool) -> waiting.Source | None:
        return None if writing else self.process

    def close(self) -> None:
        drop(self.process)

    def has_ended(self) -> bool:
        with self.process.subscribe() as ended:
            return ended.ready()

    def kill(self, number: int) -> None:
        self._signal = self._signal or number
        self.process.kill()

    def reap(self) -> int:
        """Waits, and returns the status as `waitpid` encodes it."""
        try:
            code = self.process.wait()
        except Err as error:
            kind, message = error.value.kind(), error.value.message()
            if kind == "deadlock":
                raise OSError(errno.EDEADLK, message) from None
            print(f"python3: {self.name}: {message}", file=sys.stderr)
            status = int(signal.SIGABRT if kind == "trapped" else signal.SIGKILL)
        else:
            status = self._signal if self._signal and code == _KILLED else code << 8
        for relay in self._relays:
            relay.finish()
        return status


children: dict[int, Child] = {}
_pids = itertools.count(100)


def spawn(
    command: Sequence[str],
    env: Mapping[str, str] = os.environ,
    cwd: str | None = None,
    stdio: Sequence[int] = (0, 1, 2),
) -> int:
    child = Child(command, env, cwd, stdio)
    child.share()
    pid = next(_pids)
    children[pid] = child
    return pid


def waitpid(pid: int, options: int, /) -> tuple[int, int]:
    candidates = [known for known in children if pid in (known, -1, 0)]
    if not candidates:
        raise os_error(errno.ECHILD)
    # Only the host's own blocking wait detects a deadlock, so it is used whenever it can be.
    if options & WNOHANG or waiting.chores or len(candidates) > 1:
        processes = [children[known].process for known in candidates]
        ended = waiting.wait(processes, 0 if options & WNOHANG else None)
        if not ended:
            return 0, 0
        candidates = [candidates[ended[0]]]
    pid = candidates[0]
    status = children[pid].reap()
    children.pop(pid).unshare()
    return pid, status


def kill(pid: int, number: int, /) -> None:
    if pid == os.getpid():
        if number and callable(signal.getsignal(number)):
            signal.raise_signal(number)
        elif number not in _HARMLESS and signal.getsignal(number) != signal.SIG_IGN:
            exit_now(128 + number)
    elif pid not in children:
        raise os_error(errno.ESRCH)
    elif number in _FATAL:
        children[pid].kill(int(number))
    elif number not in _HARMLESS:
        raise OSError(errno.ENOTSUP, "WASI has no signals: a child can only be stopped")


def pidfd_open(pid: int, flags: int = 0) -> int:
    if pid == os.getpid():
        return descriptors.register(Channel())
    if pid not in children:
        raise os_error(errno.ESRCH)
    return descriptors.register(children[pid])


def system(command: str | bytes) -> int:
    return waitpid(spawn(["sh", "-c", os.fsdecode(command)]), 0)[1]


def execve(path: str, argv: Sequence[str], env: Mapping[str, str] = os.environ) -> NoReturn:
    """A guest cannot replace itself, so this runs the program and exits with its status."""
    status = waitpid(spawn([os.fsdecode(word) for word in (path, *argv[1:])], env), 0)[1]
    exit_now(128 + status if status & 0x7F else status >> 8)


def exit_now(status: int) -> NoReturn:
    """The C library's `_exit` turns every failure into 1."""
    wasi_exit.exit_with_code(status & 0xFF)
    raise AssertionError("the host returned from exit")


def waitstatus_to_exitcode(status: int) -> int:
    return -(status & 0x7F) or status >> 8


def install() -> None:
    add(os, WNOHANG=WNOHANG)
    replace_builtins(os, _exit=exit_now, execvp=execve, execvpe=execve)
    add_builtins(
        os,
        execv=execve,
        execve=execve,
        getpgid=lambda pid: pid or os.getpid(),
        kill=kill,
        # Stopping a guest stops all that it launched, so each child is its own group.
        killpg=kill,
        pidfd_open=pidfd_open,
        system=system,
        wait=lambda: waitpid(-1, 0),
        waitpid=waitpid,
        waitstatus_to_exitcode=waitstatus_to_exitcode,
        WEXITSTATUS=lambda status: status >> 8 & 0xFF,
        WIFEXITED=lambda status: not status & 0x7F,
        WIFSIGNALED=lambda status: bool(status & 0x7F),
        WIFSTOPPED=lambda status: False,
        WTERMSIG=lambda status: status & 0x7F,
    )
