"""Says in cohab's rules what a verifiers network policy says, or refuses."""

import ipaddress
import re

from verifiers.v1.configs.runtime import NetworkPolicyConfig, parse_network_rule

from .._values import Policy

_NAME = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*", re.ASCII)


def translate(policy: NetworkPolicyConfig) -> Policy:
    """Raises ValueError if no rules of cohab's cover exactly the same destinations."""
    if "*" in policy.block:
        return Policy([], [])
    allow = ["*" if rule == "*" else _allowed(rule) for rule in policy.allow]
    return Policy(allow, [ours for rule in policy.block for ours in _blocked(rule)])


def _allowed(rule: str) -> str:
    scheme, host, port = _parse(rule)
    return f"{scheme}://{host}{port}" if scheme else f"{host}{port}"


def _blocked(rule: str) -> list[str]:
    scheme, host, port = _parse(rule)
    if scheme:
        raise _refusal(rule, "cohab blocks a host and port for every scheme, so leave that out")
    # To verifiers, blocking a name blocks the names below it too.
    covers_more = not host.startswith("*.") and not _is_address(host.strip("[]"))
    return [f"{host}{port}", f"*.{host}{port}"] if covers_more else [f"{host}{port}"]


def _parse(rule: str) -> tuple[str, str, str]:
    """The scheme, the host, and the port with its colon."""
    url, host, port = parse_network_rule(rule)
    if url.scheme not in ("", "http", "https"):
        raise _refusal(rule, "the only schemes are http and https")
    if url.path and not url.scheme:
        raise _refusal(rule, "verifiers' own runtimes disagree on what a range or a path means")
    if not (_NAME.fullmatch(host) or _is_address(host)):
        raise _refusal(rule, "the only patterns are `*` alone and `*.` before a name")
    return url.scheme, f"[{host}]" if ":" in host else host, "" if port is None else f":{port}"


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _refusal(rule: str, reason: str) -> ValueError:
    return ValueError(f"cohab cannot enforce the network rule {rule!r}: {reason}")
