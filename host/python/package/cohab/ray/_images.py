"""How an image travels from the driver's store to a worker's, through Ray's object store."""

from __future__ import annotations

import asyncio
import json
import os
import tempfile
from collections import defaultdict
from typing import Any

import ray

from .._calls import block_on, finish
from .._errors import NotFoundError
from .._sandbox import shared_host

# Archives are sent in parts of this size, so neither side holds a whole one in memory.
_PART_BYTES = 16 << 20

# Ray's references to the parts of an archive. Ray fetches references in a list only on demand.
Parts = list[Any]


def image_of(rollout: str) -> str | None:
    """The digest of the stored image that `rollout` needs, if it needs one."""
    image: str | None = json.loads(rollout).get("image")
    return None if image == "host" else image


def offer(digest: str) -> Parts:
    """Gives Ray the image's archive, which it keeps for as long as anything refers to it."""
    with tempfile.TemporaryDirectory(prefix="cohab-image-") as directory:
        path = os.path.join(directory, "image.tar")
        block_on(finish(shared_host()._native.save_image(digest, path)))
        with open(path, "rb") as archive:
            return [ray.put(part) for part in iter(lambda: archive.read(_PART_BYTES), b"")]


class Receiver:
    """Puts each image in this node's store once, however many rollouts bring it."""

    def __init__(self) -> None:
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def obtain(self, digest: str, parts: Parts | None) -> bool:
        """Whether the store has the image now. `parts` are fetched only if it was missing."""
        host = shared_host()._native
        async with self._locks[digest]:
            try:
                await finish(host.resolve_image(digest))
                return True
            except NotFoundError:
                if parts is None:
                    return False
            with tempfile.NamedTemporaryFile(prefix="cohab-image-", suffix=".tar") as archive:
                for part in parts:
                    await asyncio.to_thread(archive.write, await part)
                archive.flush()
                await finish(host.resolve_image(archive.name))
            return True
