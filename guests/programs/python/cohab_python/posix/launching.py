"""Turns a command line into a launch of a guest."""

import errno
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from componentize_py_types import Err
from wit_world.imports import context, guests

from cohab_python.posix import descriptors
from cohab_python.posix.channels import Reader, Writer, os_error
from cohab_python.posix.relays import Relay, input_from, output_to
from cohab_python.resources import hold

# The sandbox's programs are not files, but scripts refer to them in these directories.
_BIN = ("/bin", "/usr/bin", "/usr/local/bin")
_COMPILERS = ("cc", "c++", "gcc", "g++", "clang", "clang++", "gfortran", "rustc", "cargo")
_ERRNO = {"not-found": errno.ENOENT, "denied": errno.EACCES, "limit": errno.EAGAIN}

# The environment before the program could change it.
first_environment: dict[bytes, bytes] = {}


def _checked(text: str) -> str:
    if "\0" in text:
        raise ValueError("embedded null byte")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError(f"WASI passes only valid UTF-8 to a program, not {text!a}") from None
    return text


def _describe(command: Sequence[str], env: Mapping[str, str], cwd: str) -> guests.Launch:
    program, *args = map(_checked, command)
    launch = guests.Launch(program)
    launch.args(args)
    launch.cwd(_checked(cwd))
    launch.env_clear()
    for key, value in env.items():
        if not key or "=" in key:
            raise ValueError("illegal environment variable name")
        if key != "PWD":
            launch.env(_checked(key), _checked(value))
    # A secret is passed on only with its placeholder, so `env={}` withholds it.
    for name in context.secrets():
        placeholder = os.fsdecode(first_environment.get(os.fsencode(name), b""))
        is_passed = placeholder and any(placeholder in text for text in (*env.values(), *args))
        if is_passed and env.get(name, placeholder) == placeholder:
            launch.secret(name)
    return launch


def _start(launch: guests.Launch) -> guests.Process:
    try:
        return guests.Launch.process(launch)
    except Err as error:
        code = _ERRNO.get(error.value.kind(), errno.ENOEXEC)
        raise OSError(code, error.value.message()) from None


def is_command(name: str, env: Mapping[str, str], cwd: str) -> bool:
    """Whether a program, one of the shell's own commands or a script on `PATH` has this name."""
    programs = context.programs()
    if name in programs or "sh" not in programs:
        return name in programs
    probe = ["sh", "-c", 'command -v "$1" >/dev/null', "sh", name]
    path = {"PATH": env["PATH"]} if "PATH" in env else {}
    with _start(_describe(probe, path, cwd)) as process:
        return process.wait() == 0


def converse(command: Sequence[str]) -> tuple[guests.Process, Writer, Reader]:
    """Starts a program that `waitpid` does not see, with pipes to its stdin and from its stdout."""
    description = _describe(command, {}, "/")
    with ExitStack() as their_ends, ExitStack() as our_ends:
        stdin, requests = descriptors.open_pipe()
        their_ends.callback(stdin.close)
        our_ends.callback(requests.close)
        replies, stdout = descriptors.open_pipe()
        their_ends.callback(stdout.close)
        our_ends.callback(replies.close)
        description.stdin(guests.duplicate_input(stdin.stream))
        description.stdout(guests.duplicate_output(stdout.stream))
        process = hold(_start(description))
        our_ends.pop_all()
    return process, requests, replies


def _script_before_programs(name: str, env: Mapping[str, str], cwd: str) -> str | None:
    """Finds a script earlier on `PATH`, as the shell does, so an active venv's `python3` wins."""
    for directory in env["PATH"].split(":") if "PATH" in env else ():
        if directory in _BIN:
            break
        if os.path.isfile(path := os.path.join(cwd, directory, name)):
            with open(path, "rb") as file:
                return path if file.read(2) == b"#!" else None
    return None


def _not_found(name: str) -> OSError:
    if os.path.basename(name) in _COMPILERS:
        return OSError(errno.ENOENT, "No such file or directory; to compile, use an image", name)
    return os_error(errno.ENOENT, name)


def _resolve(name: str, args: Sequence[str], env: Mapping[str, str], cwd: str) -> list[str]:
    directory, command = os.path.split(name)
    path = os.path.join(cwd, name)
    if directory and os.path.isdir(path):
        raise os_error(errno.EACCES, name)
    if directory and os.path.exists(path):
        with open(path, "rb") as file:
            runnable = (b"#!", b"\x7fELF") if context.has_native_programs() else b"#!"
            if not file.read(4).startswith(runnable):
                reason = "only scripts with #! and the sandbox's programs can run"
                raise OSError(errno.ENOEXEC, f"Exec format error: {reason}", name)
        command = name
    elif directory and directory not in _BIN:
        raise _not_found(name)
    elif not directory and (script := _script_before_programs(command, env, cwd)):
        command = script
    elif command in context.programs():
        return [command, *args]
    elif not is_command(command, env, cwd):
        raise _not_found(name)
    return ["sh", "-c", '"$@"', "sh", command, *args]


def launch(
    command: Sequence[str], env: Mapping[str, str], cwd: str | None, stdio: Sequence[int]
) -> tuple[guests.Process, list[Relay]]:
    directory = os.path.abspath(cwd or ".")
    if not os.path.isdir(directory):
        raise os_error(errno.ENOTDIR if os.path.exists(directory) else errno.ENOENT, cwd)
    description = _describe(_resolve(command[0], command[1:], env, directory), env, directory)
    relays: list[Relay] = []
    stdin, stdout, stderr = stdio
    try:
        if stdin != 0 or 0 in descriptors.table:
            description.stdin(input_from(descriptors.channel(stdin), relays))
        output = descriptors.channel(stdout)
        description.stdout(output_to(output, relays))
        if (errors := descriptors.channel(stderr)) is output:
            description.merge_stderr()
        else:
            description.stderr(output_to(errors, relays))
        return hold(_start(description)), relays
    except BaseException:
        for relay in relays:
            relay.finish()
        raise
