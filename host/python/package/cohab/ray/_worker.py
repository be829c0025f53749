"""The actor on each node, and how a rollout's files travel to the driver."""

from __future__ import annotations

import asyncio
import io
import json
import os
import shutil
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ray.exceptions import RayError

from .. import _cohab
from .._calls import block_on, finish
from .._errors import CohabError, InvalidError
from .._sandbox import shared_host
from ._images import Parts, Receiver, image_of


@dataclass(frozen=True)
class Finished:
    """A rollout, its result line, and a tar archive of the files that the line names."""

    rollout: str
    result: str
    files: bytes

    def unpack(self, out: Path) -> None:
        """Puts the files below `out`, in place of any from an attempt that was not recorded."""
        for name in _file_names(self.result):
            if (out / name).is_dir():
                shutil.rmtree(out / name)
        with tarfile.open(fileobj=io.BytesIO(self.files)) as archive:
            # Older Pythons have no filters. That is safe: a kept workspace has no link that points
            # outside it.
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)
            archive.extractall(out)


@dataclass(frozen=True)
class LacksImage:
    """A rollout that did not start because the worker lacks the image `digest`."""

    rollout: str
    digest: str


def _file_names(result: str) -> list[str]:
    fields = json.loads(result)
    return [name for name in (fields["events"], fields["workspace"]) if name]


def _pack(result: str, directory: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in _file_names(result):
            # If the workspace could not be kept, the result says so.
            if os.path.exists(path := os.path.join(directory, name)):
                archive.add(path, name)
    return packed.getvalue()


def _fault(rollout: str, error: Exception) -> Finished:
    result = _cohab.Ledger.infrastructure_error(rollout, f"on a Ray worker: {error}")
    return Finished(rollout, result, _pack(result, ""))


class Worker:
    """Keeps one host, and runs a sandbox for each call that is under way."""

    def __init__(self, team: str, team_digest: str, out: str, keep: str) -> None:
        loading = _cohab.Runner.load(shared_host()._native, team, out, keep)
        self._runner = block_on(finish(loading))
        self._images = Receiver()
        if self._runner.team_digest != team_digest:
            raise InvalidError(f"{team} or one of its programs differs from the driver's")

    async def ready(self) -> None:
        """Returns once `__init__` has finished."""

    async def run(self, rollout: str, image: Parts | None) -> Finished | LacksImage:
        try:
            if (digest := image_of(rollout)) and not await self._images.obtain(digest, image):
                return LacksImage(rollout, digest)
        except (CohabError, OSError, RayError) as error:
            return _fault(rollout, error)
        try:
            return await self._run(rollout)
        except OSError as error:
            return _fault(rollout, error)

    async def _run(self, rollout: str) -> Finished:
        with tempfile.TemporaryDirectory(prefix="cohab-rollout-") as directory:
            result = await finish(self._runner.run(rollout, directory))
            return Finished(rollout, result, await asyncio.to_thread(_pack, result, directory))
