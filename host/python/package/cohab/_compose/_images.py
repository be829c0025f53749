"""Builds or pulls a service's image."""

from __future__ import annotations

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


async def obtain(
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
            "timeout": None,
        }
    )
    return await finish(building)
