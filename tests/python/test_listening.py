"""Wasm guests that listen on the private loopback, with and without a jail."""

import asyncio
import socket
from pathlib import Path

import cohab
import pytest
from servers import serving

pytestmark = pytest.mark.anyio

# Answers each request with its `Key` header, after printing its port.
SERVER = """
import http.server, sys

class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"guest {self.headers['Key']}".encode())

server = http.server.ThreadingHTTPServer(("localhost", int(sys.argv[1])), Echo)
print(server.server_port, flush=True)
server.serve_forever()
"""

ASYNCIO = """
import asyncio

async def echo(reader, writer):
    writer.write(await reader.read())
    await writer.drain()
    writer.close()

async def ask(host, data):
    reader, writer = await asyncio.open_connection(host, 9000)
    writer.write(data)
    writer.write_eof()
    return await reader.read() == data

async def main():
    await asyncio.start_server(echo, None, 9000)
    print(await asyncio.gather(*(ask(host, b"x" * 1_000_000) for host in ("127.0.0.1", "::1"))))

asyncio.run(main())
"""

BINDING = """
import errno, socket, sys
held = socket.create_server(("127.0.0.1", 9000))
for address in [("0.0.0.0", 9000), ("192.0.2.1", 9001), ("127.0.0.1", 5432)]:
    try:
        socket.create_server(address)
    except OSError as error:
        print(errno.errorcode[error.errno])
held.close()
socket.create_server(("0.0.0.0", 9000))
"""


@pytest.fixture(params=["no image", "image"])
def image(request):
    return Path(request.getfixturevalue("debian")) if request.param == "image" else None


async def serve(box, port=0):
    server = await box.spawn(["bundled:python3", "-c", SERVER, str(port)], stdout=cohab.PIPE)
    return server, int(await server.stdout.readline())


def get(address):
    with socket.create_connection(address, timeout=120) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return connection.makefile("rb").read()


async def test_only_the_sandbox_and_its_forward_reach_a_listener(image):
    # The host holds this port and does not listen, so nobody else can be there.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        async with cohab.Sandbox(image=image) as box, cohab.Sandbox(allow=["localhost"]) as other:
            events, url = box.events(), f"127.0.0.1:{port}"
            server, _ = await serve(box, port)
            async with server:
                for curl in ("curl", "bundled:curl"):
                    assert (await box.exec([curl, "-s", url])).stdout == "guest None"
                assert (await other.exec(["curl", "-s", url])).exit_code == 7
                with pytest.raises(ConnectionRefusedError):
                    get(("127.0.0.1", port))
                forward = await box.forward(port)
                assert (await asyncio.to_thread(get, forward.address)).endswith(b"guest None")
            assert "refused" in (await box.exec(["bundled:curl", "-sS", url])).stderr
            listens = [event for event in events.drain() if event.get("action") == "listen"]
            assert [(it["destination"], it["allowed"]) for it in listens] == [(url, True)]
            await box.reset()
            with pytest.raises(ConnectionError):
                while True:
                    get(forward.address)


async def test_a_guest_that_takes_the_port_of_a_hosts_service_gets_no_secret(image):
    secrets = {"KEY": cohab.Secret("real", ["localhost"])}
    with serving(lambda http: http.reply(200, f"host {http.headers['Key']}".encode())) as address:
        async with cohab.Sandbox(image=image, allow=["localhost"], secrets=secrets) as box:
            port = int(address.rpartition(":")[2])
            fetch = ["sh", "-c", f'curl -sx "$http_proxy" -H "Key: $KEY" localhost:{port}']
            if image is None:
                fetch[2] = fetch[2].replace('-sx "$http_proxy"', "-s")
            server, _ = await serve(box, port)
            async with server:
                answer = (await box.exec(fetch, secrets=["KEY"])).stdout
                assert answer.startswith("guest cohab-secret-")
            assert (await box.exec(fetch, secrets=["KEY"])).stdout == "host real"


async def test_an_address_must_be_free_local_and_not_reserved(image):
    async with cohab.Sandbox(image=image, allow=["localhost:5432"]) as box:
        output = await box.exec(["bundled:python3", "-c", BINDING])
    assert output.stdout.split() == ["EADDRINUSE", "EADDRNOTAVAIL", "EADDRINUSE"]
    assert output.exit_code == 0, output.stderr


async def test_asyncio_serves_both_families_at_once(image):
    async with cohab.Sandbox(image=image) as box:
        output = await box.exec(["bundled:python3", "-c", ASYNCIO])
    assert output.stdout == "[True, True]\n", output.stderr
