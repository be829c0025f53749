"""`subprocess` and `shutil.which` for guests. Only the step that forks is replaced."""

import contextlib
import errno
import os
import shutil
import subprocess
import sys
from typing import Any

from cohab_python import waiting
from cohab_python.patching import replace
from cohab_python.posix import launching, modes, processes

_Popen: Any = subprocess.Popen
_communicate = _Popen._communicate
_wait = _Popen._wait
_which = shutil.which


def _execute_child(
    self: Any,
    args: Any,
    executable: Any,
    preexec_fn: object,
    close_fds: bool,
    pass_fds: tuple[int, ...],
    cwd: Any,
    env: Any,
    startupinfo: None,
    creationflags: int,
    shell: bool,
    *pipes_and_more: Any,
) -> None:
    for option, value in (("preexec_fn", preexec_fn), ("pass_fds", pass_fds)):
        if value:
            raise OSError(errno.ENOTSUP, f"subprocess does not support {option} under WASI")
    if shell and isinstance(args, os.PathLike):
        raise TypeError("path-like args is not allowed when shell is true")
    command = [args] if isinstance(args, str | bytes | os.PathLike) else list(args)
    if shell:
        command = ["sh", "-c", *command]
    command[0] = executable or command[0]
    sys.audit("subprocess.Popen", command[0], command, cwd, env)

    pipes, umask = pipes_and_more[:6], pipes_and_more[10]
    stdin, _, _, stdout, _, stderr = pipes
    variables = os.environ if env is None else env
    # A guest starts with the umask of its launcher.
    with modes.masked(umask) if umask >= 0 else contextlib.nullcontext():
        self.pid = processes.spawn(
            [os.fsdecode(word) for word in command],
            {os.fsdecode(key): os.fsdecode(value) for key, value in variables.items()},
            None if cwd is None else os.fsdecode(cwd),
            [own if fd == -1 else fd for own, fd in enumerate((stdin, stdout, stderr))],
        )
    self._child_created = True
    self._close_pipe_fds(*pipes)


def _communicate_in_large_writes(self: Any, *args: object) -> Any:
    """Without blocking, a write can be as large as the pipe has room for."""
    if self.stdin and not self.stdin.closed:
        with contextlib.suppress(BrokenPipeError):
            self.stdin.flush()
        os.set_blocking(self.stdin.fileno(), False)
    return _communicate(self, *args)


def _wait_without_polling(self: Any, timeout: float | None) -> Any:
    child = processes.children.get(self.pid)
    if child and timeout is not None and not waiting.wait([child.process], max(timeout, 0)):
        raise subprocess.TimeoutExpired(self.args, timeout)
    return _wait(self, None)


def which(cmd: Any, mode: int = os.F_OK | os.X_OK, path: Any = None) -> Any:
    found = _which(cmd, mode, path)
    if found or path is not None or not isinstance(cmd, str) or "/" in cmd:
        return found
    return f"/usr/bin/{cmd}" if launching.is_command(cmd, os.environ, os.getcwd()) else None


def install() -> None:
    replace(subprocess, _can_fork_exec=True, _PIPE_BUF=1 << 16)
    replace(
        vars(subprocess)["_del_safe"],
        waitpid=os.waitpid,
        waitstatus_to_exitcode=os.waitstatus_to_exitcode,
        WIFSTOPPED=os.WIFSTOPPED,
        WNOHANG=os.WNOHANG,
    )
    replace(
        subprocess.Popen,
        _execute_child=_execute_child,
        _communicate=_communicate_in_large_writes,
        _wait=_wait_without_polling,
    )
    replace(shutil, which=which)
