"""requests, urllib3 and httpx in the bundled python3, whose TLS is the host's."""

import gzip
import json
import threading
import zipfile
from textwrap import dedent

import pytest
from servers import serving

CLIENTS = "anyio certifi charset_normalizer h11 httpcore httpx idna requests typing_ urllib3"
MEETING = threading.Barrier(3, timeout=60)


def respond(http):
    match http.path:
        case "/moved":
            http.reply(302, b"", {"location": "/there", "set-cookie": "seen=1"})
        case "/zipped":
            http.start(200, {"transfer-encoding": "chunked", "content-encoding": "gzip"})
            http.send_chunk(gzip.compress(b"one\ntwo\n"))
            http.send_chunk(b"")
        case "/short":
            http.reply(200, b"half", {"content-length": 8})
            http.hang_up()
        case "/silent":
            http.rfile.read()
        case "/mirror":
            http.reply(200, http.body)
        case "/meet":
            http.reply(200, b"%d" % MEETING.wait())
        case _:
            seen = {name.lower(): value for name, value in http.headers.items()}
            http.reply(200, json.dumps(seen).encode())


@pytest.fixture(scope="module")
def url(tls):
    with serving(respond, tls) as address:
        yield f"https://{address}"


@pytest.fixture(scope="module")
def packages(wheels, tmp_path_factory):
    directory = tmp_path_factory.mktemp("packages")
    for wheel in wheels:
        if wheel.name.startswith(tuple(CLIENTS.split())):
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(directory)
    return directory


@pytest.fixture
def run(cohab, packages, url, tls):
    """The lines that a program prints. `fails` prints the class and text of an error."""
    prelude = f"""
        import os
        URL, DATA = {url!r}, bytes(range(256)) * 4096
        def fails(function, *args, **options):
            try:
                function(*args, **options)
            except Exception as error:
                print(type(error).__name__, error)
    """

    def run(code, allowed=True, trusted=True):
        flags = ["--dir", f"{packages}::/packages", "--env", "PYTHONPATH=/packages"]
        flags += ["--allow", url, "--secret", f"TOKEN@{url}"] * allowed
        flags += ["--ca", tls.certificate] * trusted
        program = dedent(prelude) + dedent(code)
        done = cohab.exec("python3", "-c", program, flags=flags, env={"TOKEN": "real"})
        assert done.returncode == 0, done.stderr
        assert not (trusted and done.stderr)
        return done.stdout.splitlines()

    return run


@pytest.mark.parametrize(
    ("client", "body", "cut_off"),
    [
        ("requests.Session()", "data", "ChunkedEncodingError"),
        ("httpx.Client(follow_redirects=True)", "content", "ReadError"),
    ],
)
def test_a_session_works_and_its_secrets_are_filled_in(run, client, body, cut_off):
    code = f"""
        import base64, {client.partition(".")[0]}
        client, token = {client}, os.environ["TOKEN"]
        seen = client.get(URL + "/moved", headers={{"X-Token": token}}).json()
        print(token == "real", seen["x-token"], seen["cookie"])
        seen = client.get(URL, auth=("me", token)).json()
        print(base64.b64decode(seen["authorization"].split()[1]))
        for body in DATA, iter([DATA[:5], DATA[5:]]):
            print(client.post(URL + "/mirror", {body}=body).content == DATA)
        print(client.get(URL + "/zipped").text.split(), client.head(URL).status_code)
        fails(client.get, URL + "/silent", timeout=0.2)
        fails(client.get, URL + "/short")
        print(client.get(URL).status_code)
    """
    *lines, silent, short, after = run(code)
    assert lines == ["False real seen=1", "b'me:real'", "True", "True", "['one', 'two'] 200"]
    assert (silent.split()[0], after) == ("ReadTimeout", "200")
    # The host may learn of the cut before it hands over the response's head.
    assert short.split()[0] in (cut_off, "ConnectionError")


def test_urllib3_and_urllib_take_a_default_context(run):
    code = """
        import json, ssl, urllib3, urllib.request
        headers, context = {"X-Token": os.environ["TOKEN"]}, ssl.create_default_context()
        for pool in urllib3.PoolManager(), urllib3.PoolManager(ssl_context=context):
            print(pool.request("GET", URL, headers=headers).json()["x-token"])
        request = urllib.request.Request(URL, headers=headers)
        print(json.load(urllib.request.urlopen(request, context=context))["x-token"])
    """
    assert run(code) == ["real"] * 3


def test_async_requests_are_in_flight_together(run):
    code = """
        import asyncio, httpx
        async def main():
            async with httpx.AsyncClient(base_url=URL, timeout=60) as client:
                met = await asyncio.gather(*(client.get("/meet") for _ in range(3)))
                print(sorted(response.text for response in met))
                print((await client.post("/mirror", content=DATA)).content == DATA)
                seen = await client.get("/", headers={"X-Token": os.environ["TOKEN"]})
                print(seen.json()["x-token"])
                await client.get("/silent", timeout=0.2)
        fails(asyncio.run, main())
    """
    assert run(code) == ["['0', '1', '2']", "True", "real", "ReadTimeout "]


def test_the_policy_and_the_hosts_check_hold_whatever_the_client_says(run):
    code = """
        import httpx, requests
        fails(requests.get, URL, verify=False)
        fails(httpx.get, URL, verify=False)
    """
    denied, untrusted = run(code, allowed=False, trusted=False), run(code, trusted=False)
    kinds = [line.split()[0] for line in denied + untrusted]
    assert kinds == ["ConnectionError", "ConnectError", "SSLError", "ConnectError"]
    assert all("denied by the sandbox's network policy" in line for line in denied)
    assert all("cannot turn the check off" in line for line in untrusted)


def test_what_the_host_would_not_do_is_refused_by_name(run, cohab):
    (cohab.workspace / "mine.pem").touch()
    code = """
        import httpx, requests, ssl, urllib3
        def get(**options):
            urllib3.PoolManager(retries=False, **options).request("GET", URL)
        fails(requests.get, URL, verify="mine.pem")
        fails(requests.get, URL, cert="mine.pem")
        fails(requests.get, URL, proxies={"https": URL})
        fails(httpx.get, URL, proxy=URL)
        fails(get, assert_fingerprint="00" * 32)
        fails(get, server_hostname="other.test")
        fails(get, ssl_minimum_version=ssl.TLSVersion.TLSv1_3)
    """
    causes = "in mine.pem,guest's own,guest's proxy,guest's proxy,server's certificate"
    causes += ",server_hostname,minimum_version"
    for line, cause in zip(run(code), causes.split(","), strict=True):
        assert cause in line
    assert cohab.events("network") == []
