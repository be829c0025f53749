"""`cohab mcp --http`, through the official MCP client."""

import asyncio
import json
import os
import subprocess
from contextlib import asynccontextmanager, contextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_client import BAD_REQUESTS, OPENING, until, use

pytestmark = pytest.mark.anyio

HEADERS = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
INITIALIZE = json.dumps({"jsonrpc": "2.0", **OPENING[0]})


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def serve(cohab, scratch):
    @contextmanager
    def serve(*flags, **variables):
        """Yields the entry for a client's configuration."""
        command = [cohab.binary, "mcp", "--http", "0", *flags]
        env = {**os.environ, "TMPDIR": str(scratch), **variables}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=env) as server:
            try:
                yield json.loads(server.stdout.readline())["mcpServers"]["cohab"]
            finally:
                server.terminate()
        assert server.returncode == 143

    return serve


@asynccontextmanager
async def connect(entry, mode="auto", **options):
    async with httpx2.AsyncClient(headers=entry.get("headers"), timeout=600) as http:
        transport = streamable_http_client(entry["url"], http_client=http, **options)
        async with Client(transport, mode=mode) as client:
            yield client


def post(entry, body=INITIALIZE, **headers):
    headers = {**HEADERS, **entry.get("headers", {}), **headers}
    return httpx2.post(entry["url"], content=body, headers=headers, timeout=600)


async def test_each_client_has_a_sandbox_for_as_long_as_it_stays(serve, scratch, tmp_path):
    def marks():
        return sorted(path.name for path in scratch.rglob("mark-*"))

    with serve("--events", tmp_path / "log.jsonl") as entry:
        assert entry["url"].startswith("http://127.0.0.1:")
        async with connect(entry) as first:
            await use(first, "shell", command="touch mark-1; x=1; sleep 500 &")
            async with connect(entry, "legacy") as second:
                seen = await use(second, "shell", command="touch mark-2; echo mark* [$x]")
                assert (seen, marks()) == ((False, "mark-2 []\n"), ["mark-1", "mark-2"])
            await until(lambda: marks() == ["mark-1"])
            assert await use(first, "shell", command="echo $x") == (False, "1\n")
    assert "/mark-2" in (tmp_path / "log-2.jsonl").read_text()


async def test_a_signal_removes_every_sandbox(serve, scratch):
    with serve() as entry:
        async with connect(entry, terminate_on_close=False) as client:
            await use(client, "bash", command="touch mark")
        assert list(scratch.rglob("mark"))
    assert not list(scratch.rglob("mark"))


async def test_a_client_that_vanishes_gives_up_its_place(serve):
    with serve("--max-clients=1", "--idle-timeout=1s", "--no-token") as entry:
        async with connect(entry) as second:
            async with connect(entry, terminate_on_close=False) as first:
                await use(first, "list_files")
                failed, text = await use(second, "list_files")
                assert failed and "--max-clients" in text
            async with asyncio.timeout(300):
                while (await use(second, "list_files"))[0]:
                    await asyncio.sleep(0.2)


async def test_cancelling_a_call_stops_it(serve, cohab):
    with serve("--dir", f"{cohab.workspace}::/") as entry:
        async with connect(entry) as client:
            call = asyncio.create_task(use(client, "shell", command="touch up; sleep 5000"))
            await until((cohab.workspace / "up").exists)
            call.cancel()
            assert await use(client, "shell", command="echo on") == (False, "on\n")


def test_it_needs_the_token_and_keeps_web_pages_out(serve):
    with serve(COHAB_MCP_TOKEN="hush") as entry:
        assert "hush" not in str(entry)
        for wrong in {}, {"authorization": "Bearer hus"}, {"authorization": "hush"}:
            assert post(entry, **wrong).status_code == 401
        assert post(entry, authorization="Bearer hush").status_code == 200
        for header in {"origin": "http://page.test"}, {"host": "page.test"}:
            assert post(entry, authorization="Bearer hush", **header).status_code == 403


def test_a_bad_request_gets_its_error(serve):
    with serve() as entry:
        for body, id, code, cause in BAD_REQUESTS:
            answer = post(entry, body).json()
            assert (answer.get("id"), answer["error"]["code"]) == (id, code)
            assert cause in answer["error"]["message"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--http", "0.0.0.0:0", "--no-token"], "needs a loopback address"),
        (["--http", "0", "--files", "none"], "none"),
        (["--http", "example"], "expected a port"),
        (["--max-clients", "2"], "--http"),
    ],
)
def test_a_mistake_is_found_before_any_client_comes(cohab, flags, cause):
    done = cohab("mcp", *flags)
    assert (done.returncode, done.stdout) == (125, "") and cause in done.stderr
