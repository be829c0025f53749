"""Builds or pulls a service's image."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._calls import finish
from .._sandbox import shared_host


@dataclass(frozen=True)
class Build:
    context: Path
    file: Path
    args: dict[str, str] = field(default_factory=dict)
    target: str | None = None


class Images:
    """The images of one run. Each is built once, as Inspect's logs may change its build context."""

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def obtain(
        self,
        image: str | Build,
        *,
        allow: Sequence[str],
        block: Sequence[str],
        ca_files: Sequence[Path],
        proxy: str | None,
    ) -> str:
        """The digest of `image`. A build has the public network, as in Docker, and `allow` too."""
        host = shared_host()._native
        if isinstance(image, str):
            return await finish(host.resolve_image(image))
        key = repr((image, allow, block, ca_files, proxy))
        async with self._locks[key]:
            if key not in self._digests:
                building = host.build_image(
                    {
                        "context": image.context,
                        "file": image.file,
                        "args": image.args,
                        "target": image.target,
                        "allow": ["*", *allow],
                        "block": list(block),
                        "ca_files": ca_files,
                        "proxy": proxy,
                    }
                )
                self._digests[key] = await finish(building)
        return self._digests[key]
