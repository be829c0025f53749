"""One loopback port through which a sandbox reaches verifiers' own servers, and nothing else.

A sandbox's network policy never changes, but verifiers picks those servers' ports after it has
started the sandbox. Allowing every port instead would open the host's other services to guests.
"""

import asyncio
import contextlib
import secrets
import socket
from collections.abc import Mapping

import aiohttp
from aiohttp import web
from yarl import URL

_PER_CONNECTION = {"connection", "host", "keep-alive", "te", "transfer-encoding", "upgrade"}


class Relay:
    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
        self.origin = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self._upstreams: dict[str, str] = {}
        self._starting = asyncio.Lock()
        self._client: aiohttp.ClientSession | None = None
        self._resources = contextlib.AsyncExitStack()
        self._resources.enter_context(self._socket)

    def route(self, url: str) -> str:
        """The URL at which guests reach `url`. It opens that URL's origin to them."""
        parsed = URL(url)
        upstream = str(parsed.origin())
        if upstream == self.origin:
            return url
        known = (key for key, origin in self._upstreams.items() if origin == upstream)
        key = next(known, None) or secrets.token_hex(8)
        self._upstreams[key] = upstream
        return f"{self.origin}/{key}{parsed.raw_path_qs}"

    async def serve(self) -> None:
        """Starts to relay, unless that was done."""
        async with self._starting:
            if self._client is not None:
                return
            client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None),
                auto_decompress=False,
                skip_auto_headers=["Accept-Encoding"],
            )
            self._client = await self._resources.enter_async_context(client)
            server = web.Server(self._forward, handler_cancellation=True, access_log=None)
            runner = web.ServerRunner(server, shutdown_timeout=1)
            await runner.setup()
            self._resources.push_async_callback(runner.cleanup)
            await web.SockSite(runner, self._socket, backlog=socket.SOMAXCONN).start()

    async def close(self) -> None:
        await self._resources.aclose()

    async def _forward(self, request: web.BaseRequest) -> web.StreamResponse:
        key, _, rest = request.raw_path.removeprefix("/").partition("/")
        if key not in self._upstreams or self._client is None:
            raise web.HTTPNotFound
        try:
            upstream = await self._client.request(
                request.method,
                URL(f"{self._upstreams[key]}/{rest}", encoded=True),
                headers=_end_to_end(request.headers),
                data=request.content if request.can_read_body else None,
                allow_redirects=False,
            )
        except aiohttp.ClientError as error:
            raise web.HTTPBadGateway(text=str(error)) from error
        async with upstream:
            headers = _end_to_end(upstream.headers)
            response = web.StreamResponse(status=upstream.status, headers=headers)
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                await response.write(chunk)
            return response


def _end_to_end(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _PER_CONNECTION]
