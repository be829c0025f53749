"""What the tests of `cohab mcp` share."""

import asyncio

OPENING = [
    {
        "id": 0,
        "method": "initialize",
        "params": {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"},
        },
    },
    {"method": "notifications/initialized"},
]


def with_command(command, id):
    """A call whose id comes last, as from the TypeScript SDK."""
    start = b'{"method": "tools/call", "params": {"name": "bash", "arguments": {"command": '
    return start + command + b'}}, "jsonrpc": "2.0", "id": %d}' % id


# A message, and the id, code and cause of the error that answers it.
BAD_REQUESTS = [
    (with_command(rb'"cut \ud83d"', 1), 1, -32700, "surrogate pair"),
    (with_command(rb'"\ude00 cut"', 2), 2, -32700, "surrogate pair"),
    (with_command(b"[" * 100_000 + b"]" * 100_000, 3), 3, -32700, "128 levels"),
    (with_command(b'"\xff"', 4), 4, -32700, "not JSON"),
    (b'{"jsonrpc": "2.0", "id": "five", "method": "tools/ca', "five", -32700, "cut short"),
    (b"hello", None, -32700, "not JSON"),
    (b'{"id": 6, "method": "ping"}', 6, -32600, "JSON-RPC 2.0"),
    (b'{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}', None, -32600, ""),
    (b'{"id": 7, "params": "%s"}' % (b"x" * (17 << 20)), 7, -32600, "16 MiB"),
]


async def use(client, tool, **arguments):
    """Whether it failed, and its text."""
    result = await client.call_tool(tool, arguments)
    [content] = result.content
    return bool(result.is_error), content.text


async def until(condition):
    async with asyncio.timeout(300):
        while not condition():
            await asyncio.sleep(0.02)
