"""The snapshots between a rollout's sandboxes, which would fill the store if they were kept."""

import asyncio
import json
import secrets
import sys
from asyncio.subprocess import DEVNULL, PIPE

from .._sandbox import Sandbox

# The store keeps an image while any handle on its sandbox is left, even a closed one's.
_still_in_use: list[str] = []


async def take(sandbox: Sandbox) -> str:
    # Two rollouts may make the same image, and a name each keeps it until both are done.
    name = f"cohab-rollout:{secrets.token_hex(8)}"
    await sandbox.snapshot(name)
    return name


async def remove(names: list[str]) -> None:
    """Removes them from the store. One that is in use is tried again with the next."""
    names = [*names, *_still_in_use]
    _still_in_use.clear()
    command = [sys.executable, "-m", "cohab", "image", "rm", "--json", *names]
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=DEVNULL)
    report, _ = await process.communicate()
    removed = json.loads(report)["names"] if report else []
    _still_in_use.extend(name for name in names if not any(it.endswith(name) for it in removed))
