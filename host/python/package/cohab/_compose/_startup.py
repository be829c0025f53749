"""Runs a service's own command in its sandbox, and waits until the service is ready."""

from __future__ import annotations

import asyncio
import time

from .._calls import finish
from .._commands import as_output
from .._container import Container
from .._errors import CohabError, GuestError
from .._guests import Process
from .._sandbox import Sandbox
from .._tasks import untie_from_task
from .._values import PIPE, STDOUT, Output
from ._service import IDLE, Healthcheck, Service

_IDLE_COMMANDS = (IDLE, ["sleep", "infinity"])
_COMMANDS = "for file in /proc/[0-9]*/cmdline; do cat $file; echo; done"
_FOREVER = 365 * 24 * 3600
# An entrypoint may never run its command, so the wait for that is short.
_ENTRYPOINT_PATIENCE = 5
# Tasks without a health check rely on Docker's delay in reporting that a container has started.
_HEAD_START = 1


async def start(sandbox: Sandbox, service: Service) -> tuple[Container, Process | None]:
    """Starts the service and waits until it is ready. Its process lives while it is referenced."""
    image = await finish(sandbox._host._native.image_config(sandbox._settings["image"] or ""))
    workdir = service.workdir or image["working_dir"] or "/"
    container = await Container.of(sandbox, workdir, service.user)
    for directory in service.directories:
        await sandbox.mkdir(directory)
    for file in service.files:
        await sandbox.copy_in(file.host, file.guest)
    if service.user:
        # An unusable user is a mistake in the task, so fail here and not in a model's command.
        await _run(container, ["true"], None)
    # If the service sets an entrypoint, the image's command is dropped too.
    entrypoint, command = (
        (image["entrypoint"], image["cmd"])
        if service.entrypoint is None
        else (service.entrypoint, [])
    )
    command = command if service.command is None else service.command
    argv, process = [*entrypoint, *command], None
    if argv and argv not in _IDLE_COMMANDS:
        process = await _spawn(container, argv, service)
    if service.healthcheck:
        await _until_healthy(container, service.healthcheck, process)
    elif process:
        await _until_started(container, process, command if command in _IDLE_COMMANDS else None)
    return container, process


async def _spawn(container: Container, argv: list[str], service: Service) -> Process:
    process = await container.launch(
        argv,
        None,
        lambda argv, user: container.sandbox.spawn(
            argv,
            stdin=PIPE if service.stdin_open or service.tty else None,
            stderr=None if service.tty else STDOUT,
            cwd=container.workdir,
            timeout=_FOREVER,
            name="service",
            user=user,
            terminal=service.tty,
        ),
    )
    untie_from_task(process._stopper)
    return process


async def _until_started(container: Container, process: Process, idler: list[str] | None) -> None:
    deadline = time.monotonic() + (_ENTRYPOINT_PATIENCE if idler else _HEAD_START)
    while process.running and time.monotonic() < deadline:
        if idler and "\0".join([*idler, ""]) in (await container.script(_COMMANDS)).split("\n"):
            return
        await asyncio.sleep(0.05)
    await _raise_if_failed(process)


async def _until_healthy(container: Container, check: Healthcheck, process: Process | None) -> None:
    # Docker first checks after one interval, so a failure before that does not count.
    counts_from = time.monotonic() + (check.start_period or check.interval)
    failures = 0
    while (output := await _run(container, check.argv, check.timeout)).exit_code != 0:
        await _raise_if_failed(process)
        if time.monotonic() < counts_from:
            await asyncio.sleep(min(check.start_interval, check.interval, 1))
            continue
        failures += 1
        if failures >= check.retries:
            raise _failure("the service's `healthcheck`", output)
        await asyncio.sleep(check.interval)


async def _run(container: Container, argv: list[str], timeout: float | None) -> Output:
    try:
        return await container.launch(
            argv,
            None,
            lambda argv, user: container.sandbox.exec(
                argv, cwd=container.workdir, timeout=timeout, user=user
            ),
        )
    except GuestError as error:
        return as_output(error)


async def _raise_if_failed(process: Process | None) -> None:
    if process is None or process.running:
        return
    try:
        output = await process.wait()
    except GuestError as error:
        output = as_output(error)
    if output.exit_code != 0:
        raise _failure("the service's command", output)


def _failure(what: str, output: Output) -> CohabError:
    written = (output.stdout + output.stderr).strip()[-2000:]
    return CohabError(f"{what} failed with exit code {output.exit_code}: {written}")
