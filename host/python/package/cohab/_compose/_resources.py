"""What a compose service may use: its limits, its network and its volumes."""

import math
import re
from pathlib import Path

from inspect_ai.util import ComposeConfig, ComposeService, ComposeVolumeMount
from pydantic import BaseModel

from .._values import Mount
from ._document import is_on

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?")
# The default `memory` with an image, which is also the size of /dev/shm.
_DEFAULT_MEMORY = 4 << 30
_WRITABLE = "unsafe_allow_writable_host_mounts"


def refuse_others(model: BaseModel, where: str, *honoured: str) -> None:
    """Refuses the first key of `model` that is set and not among `honoured`."""
    for key in type(model).model_fields:
        if key not in honoured and getattr(model, key) is not None:
            raise ValueError(f"cohab does not support `{where}{key}`")


def limits(service: ComposeService) -> dict[str, int]:
    memory, cpus = service.mem_limit, service.cpus
    if resources := service.deploy and service.deploy.resources:
        refuse_others(resources, "deploy.resources.", "limits")
        if resources.limits:
            memory = resources.limits.memory or memory
            cpus = float(resources.limits.cpus or 0) or cpus
    found = {}
    if memory and (size := _bytes("mem_limit", memory)):
        found["memory"] = found["total_memory"] = size
    if cpus:
        found["cpus"] = math.ceil(cpus)
    if int(service.pids_limit or 0) > 0:
        found["processes"] = int(service.pids_limit or 0)
    # Files in /dev/shm count against the memory limit, so /dev/shm need not be any larger.
    if "memory" not in found and _bytes("shm_size", service.shm_size or 0) > _DEFAULT_MEMORY:
        raise ValueError("a `shm_size` over 4 GiB needs a `mem_limit`, which /dev/shm follows")
    return found


def _bytes(key: str, size: str | int) -> int:
    if not (match := _SIZE.fullmatch(str(size).lower())):
        raise ValueError(f"`{key}` is {size!r}, and not a size such as 512m or 2g")
    return int(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))


def is_online(document: ComposeConfig, service: ComposeService) -> bool:
    """Whether Docker would give the service access to outside networks."""
    if service.network_mode not in (None, "none", "bridge"):
        raise ValueError(f"cohab does not support `network_mode: {service.network_mode}`")
    if service.network_mode:
        return service.network_mode == "bridge"
    if isinstance(service.networks, dict) and any(service.networks.values()):
        raise ValueError("cohab does not support options in a service's `networks`")
    declared, online = {"default": None, **(document.networks or {})}, False
    for name in service.networks or ["default"]:
        if name not in declared:
            raise ValueError(f"the network {name!r} is not among the file's `networks`")
        network = declared[name] or {}
        for key, value in network.items():
            if key != "internal" and (key, value) != ("driver", "bridge"):
                raise ValueError(f"cohab does not support `networks.{name}.{key}`")
        online |= not is_on(network.get("internal"))
    return online


def volumes(
    document: ComposeConfig, service: ComposeService, base: Path
) -> tuple[list[Mount], list[str]]:
    """The bind mounts from the host, and the paths of volumes, which become plain directories."""
    may_write = (document.extensions.get("x-inspect_docker_sandbox") or {}).get(_WRITABLE) is True
    mounts, directories = [], []
    for entry in service.volumes or ():
        volume = _long_form(entry) if isinstance(entry, str) else entry
        refuse_others(volume, "volumes.", "type", "source", "target", "read_only")
        if not volume.target:
            raise ValueError("an entry of `volumes` has no target")
        if volume.type == "bind" and volume.source:
            if not (volume.read_only or may_write):
                raise ValueError(
                    f"the volume {volume.target} would let a sample write to the host; make it "
                    f"read-only, or set `x-inspect_docker_sandbox.{_WRITABLE}`"
                )
            source = base / Path(volume.source).expanduser()
            if not source.exists():
                raise ValueError(f"the source of the volume {volume.target} does not exist")
            if not (source.is_dir() or (source.is_file() and volume.read_only)):
                raise ValueError(f"the volume {volume.target} is no directory or read-only file")
            mounts.append(Mount(source, volume.target, bool(volume.read_only)))
        elif volume.type != "volume":
            raise ValueError(f"cohab does not support `volumes` of the type {volume.type}")
        elif volume.read_only or (document.volumes or {}).get(volume.source or ""):
            raise ValueError(f"cohab does not support options of the volume {volume.target}")
        else:
            directories.append(volume.target)
    return mounts, directories


def _long_form(entry: str) -> ComposeVolumeMount:
    source, target, mode = [*entry.split(":", 2), "", ""][:3]
    if not target:
        return ComposeVolumeMount(type="volume", target=source)
    if mode not in ("", "ro", "rw"):
        raise ValueError(f"cohab does not support the option {mode!r} in `volumes`")
    kind = "bind" if source.startswith((".", "/", "~")) else "volume"
    return ComposeVolumeMount(type=kind, source=source, target=target, read_only=mode == "ro")
