"""The bundled curl, against the real one."""

import gzip
import json
import re
import socket
import ssl
import subprocess
import threading
import zlib
from urllib.parse import parse_qsl, urlsplit

import pytest
from servers import serving

BINARY = bytes(range(256)) * 4096
FILES = {"lines.txt": b"a=1\r\nb=2\n", "data.bin": BINARY, "old": b"old", "empty": b""}
# What differs between the two by design, or on every run.
UNCOMPARED_HEADERS = {"user-agent", "expect", "accept-encoding", "host"}


def echo(http):
    headers = [(name.lower(), value) for name, value in http.headers.items()]
    # The host states the length of an empty POST, as RFC 9110 advises. curl does not.
    headers = [header for header in headers if header != ("content-length", "0")]
    seen = {
        "request": f"{http.command} {http.path}",
        "headers": sorted(header for header in headers if header[0] not in UNCOMPARED_HEADERS),
        "agent": re.sub(r"^curl/.*", "curl", http.headers.get("user-agent", "")),
        "body": http.body.decode("latin-1"),
    }
    if "multipart" in http.headers.get("content-type", ""):
        boundary = http.headers["content-type"].rpartition("=")[2]
        seen["headers"] = [http.headers["content-type"].replace(boundary, "B")]
        seen["body"] = seen["body"].replace(boundary, "B")
    http.reply(200, json.dumps(seen).encode(), {"content-type": "application/json"})


def respond(http):
    url = urlsplit(http.path)
    query = dict(parse_qsl(url.query))
    match url.path.split("/")[1:]:
        case ["status", code]:
            http.reply(int(code), b"" if code == "204" else b"page\n", query)
        case ["loop"]:
            http.reply(302, b"", {"location": "/loop"})
        case ["files", _]:
            http.reply(200, BINARY)
        case ["encoded", "broken"]:
            http.reply(200, b"this is no gzip", {"content-encoding": "gzip"})
        case ["encoded", "empty"]:
            http.reply(200, b"", {"content-encoding": "gzip"})
        case ["encoded", name]:
            body = {"gzip": gzip.compress, "deflate": zlib.compress}[name](b"text\n" * 99)
            http.reply(200, body, {"content-encoding": name})
        case ["short"]:
            http.reply(200, b"half", {"content-length": 8})
            http.hang_up()
        case ["short-chunks"]:
            http.start(200, {"transfer-encoding": "chunked"})
            http.send_chunk(b"half")
            http.hang_up()
        case ["drop"]:
            http.hang_up()
        case ["reset"]:
            http.reset()
        case ["short-reset"]:
            http.reply(200, b"", {"content-length": 8})
            http.reset()
        case ["bad-length"]:
            http.start(200, {"content-length": "many"})
            http.hang_up()
        case ["silent"]:
            http.rfile.read()
        case ["stall"]:
            http.reply(200, b"", {"content-length": 8})
            http.rfile.read()
        case _:
            echo(http)


@pytest.fixture(scope="module")
def hosts():
    # A port that is bound but not listening refuses connections, and no one else can take it.
    with serving(respond) as first, serving(respond) as second, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {"HOST": first, "OTHER": second, "CLOSED": f"127.0.0.1:{closed.getsockname()[1]}"}


@pytest.fixture
def curl(cohab, hosts):
    def run(*args, **options):
        flags = [f"--allow={address}" for address in hosts.values()]
        return cohab.exec("curl", *args, flags=flags, **options)

    return run


def fill(directory):
    directory.mkdir(exist_ok=True)
    for name, content in FILES.items():
        (directory / name).write_bytes(content)


def outcome(done, directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    contents = {str(path.relative_to(directory)): path.read_bytes() for path in files}
    return done.returncode, done.stdout, bool(done.stderr), contents


# Arguments are separated by " ", and "·" is a space within one.
CASES = """
    -s HOST/x?a=1&b=%20
    -s HOST
    -s HOST/a HOST/b --url HOST/c
    -s HOST/a/../b#fragment
    -s HOST/files/data
    -s HOST/x?a[]=1
    -sg HOST/x?a[0]=1
    -s HOST/status/404
    -sf HOST/status/404
    -sSf HOST/status/500
    -s --fail-with-body HOST/status/404
    -sf HOST/status/404 HOST/x
    -sf -o old HOST/status/404
    -s -o old HOST/files/data
    -s -o new HOST/status/204
    -s -o a -o b HOST/a HOST/b HOST/c
    -s -o - HOST/x
    -s -o missing/f HOST/x
    -s --create-dirs -o a/b/f HOST/x
    -sO HOST/files/name.bin?query
    -sO --create-dirs --output-dir into HOST/files/name.bin
    -si HOST/status/201?x-one=1
    -sI HOST/files/data
    -sIL HOST/status/301?location=/files/data
    -siL HOST/status/302?location=/status/200
    -s -D headers HOST/status/200
    -s -D - -o /dev/null HOST/status/200
    -sN HOST/x
    -s -X DELETE HOST/x
    -s -X POST HOST/x
    -sXPATCH -d a=1 HOST/x
    -s -H X-One:·1 -H X-One:2 -H Accept: -H X-Empty; HOST/x
    -s -H Content-Type:·text/plain -d hi HOST/x
    -s -H Transfer-Encoding:·chunked -d hi HOST/x
    -s -A me -e from -b a=1 -r 0-9 HOST/x
    -s -u me:pass:word HOST/x
    -s --oauth2-bearer token HOST/x
    -s http://me:p%40ss@BARE/x
    -s BARE/x
    -s -d a=1 -d b=é HOST/x
    -s -d @lines.txt HOST/x
    -s -d @empty HOST/x
    -s -d @- HOST/x
    -s --data-raw @lines.txt HOST/x
    -s --data-binary @data.bin HOST/x
    -s --data-binary @- HOST/x
    -s --data-urlencode q=a·b&é --data-urlencode f@lines.txt HOST/x
    -sG -d a=1 -d b=2 HOST/x?c=3
    -s --json {"a":·1} HOST/x
    -s --json @lines.txt -H Accept:·text/csv HOST/x
    -s -F a=1 -F f=@lines.txt -F g=@data.bin;type=x/y;filename=z -F h=<lines.txt HOST/x
    -s -T data.bin HOST/up/
    -s -T - HOST/up
    -s HOST/status/302?location=/x
    -sL HOST/status/302?location=../x
    -sL -d a=1 HOST/status/301?location=/x
    -sL -d a=1 HOST/status/303?location=/x
    -sL --data-binary @data.bin HOST/status/307?location=/x
    -sL -X POST -d a=1 HOST/status/302?location=/x
    -sL -u me:pw -b a=1 HOST/status/302?location=/x
    -sL -u me:pw -H Cookie:·a=1 -H X-One:·1 HOST/status/302?location=OTHER/x
    -sL -H Authorization:·Bearer·t HOST/status/302?location=OTHER/x
    -s --location-trusted -u me:pw HOST/status/302?location=OTHER/x
    -sL HOST/status/302
    -sL -w %{num_redirects} HOST/loop
    -sL --max-redirs 0 HOST/loop
    -s --compressed HOST/encoded/gzip
    -s --compressed HOST/encoded/deflate
    -s --compressed HOST/encoded/broken
    -s --compressed HOST/encoded/empty
    -s -o /dev/null -w %{http_code}·%{size_download}·%{content_type}\\n HOST/files/data
    -sL -w %{url_effective}·%{num_redirects}·%{method}·100%% HOST/status/302?location=/x
    -s -w %{redirect_url}·%header{location} HOST/status/302?location=/x
    -sf -w %{http_code}·%{exitcode}·%{errormsg} HOST/status/503
    -s -w %{http_code} CLOSED/
    -sS CLOSED/
    -s HOST/drop
    -s HOST/reset
    -s HOST/short-reset
    -s HOST/bad-length
    -s HOST/short
    -s HOST/short-chunks
    -s -m 0.2 HOST/silent
    -s -m 0.2 HOST/stall
    -s https://BARE/x
    -s nonsense://BARE/x
    -s HOST/a·b
    -s http://127.0.0.1:99999/
    -sS -T missing HOST/x
    -s -m soon HOST/x
    -s --no-such-option HOST/x
    -s HOST/x -H
    -s
"""


@pytest.mark.parametrize("case", CASES.split("\n    ")[1:], ids=str.strip)
def test_it_does_what_the_real_curl_does(curl, cohab, hosts, tmp_path, case):
    for name, address in hosts.items():
        case = case.replace(name, f"http://{address}")
    args = [word.replace("·", " ") for word in case.replace("BARE", hosts["HOST"]).split()]
    native = tmp_path / "native"
    fill(native)
    fill(cohab.workspace)
    stdin = b"from\nstdin\xff"
    real = subprocess.run(
        ["curl", "-q", "--noproxy", "*", *args], input=stdin, capture_output=True, cwd=native
    )
    ours = curl(*args, input=stdin, text=False)
    assert outcome(ours, cohab.workspace) == outcome(real, native), ours.stderr


@pytest.mark.parametrize(
    "args",
    [["-k"], ["--proxy", "x"], ["-b", "jar"], ["-w", "%{time_connect}"], ["-H", "no colon"]],
    ids=" ".join,
)
def test_what_is_not_supported_is_named(curl, hosts, args):
    done = curl(*args, hosts["HOST"])
    assert (done.returncode, done.stdout) == (2, "")
    assert f"option {args[0]}" in done.stderr


def test_a_progress_bar_is_drawn_only_when_asked_for(curl, hosts):
    download = ["-o", "out", f"http://{hosts['HOST']}/files/x"]
    assert curl("-#", *download).stderr.endswith("#" * 72 + " 100.0%\n")
    for options in ([], ["-#", "-s"], ["-#", "--no-progress-meter"]):
        assert curl(*options, *download).stderr == ""


def test_a_denial_names_the_policy(cohab, hosts):
    done = cohab.exec("curl", "-sS", hosts["HOST"])
    assert done.returncode == 7
    assert "denied by the sandbox's network policy" in done.stderr


def test_a_redirect_is_under_the_policy_too(cohab, hosts):
    url = f"{hosts['HOST']}/status/302?location=http://{hosts['OTHER']}/"
    done = cohab.exec("curl", "-sL", url, flags=["--allow", hosts["HOST"]])
    assert (done.returncode, done.stdout) == (7, "")


def test_a_secret_passes_from_the_shell_to_a_header(cohab, hosts):
    host = hosts["HOST"]
    flags = ["--allow", host, "--secret", f"TOKEN@{host}"]
    script = f'curl -s -H "X-Token: $TOKEN" -u "me:$TOKEN" {host}'
    done = cohab.exec("sh", "-c", script, flags=flags, env={"TOKEN": "real"})
    headers = json.loads(done.stdout)["headers"]
    assert ["x-token", "real"] in headers
    assert ["authorization", "Basic bWU6cmVhbA=="] in headers


def test_https_carries_a_secret_only_to_a_trusted_server(cohab, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    making += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*making.split(), "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    tokens = []

    def respond(http):
        tokens.append(http.headers["x-token"])
        http.reply(200, http.body)

    with serving(respond, tls) as host:
        flags = ["--allow", f"https://{host}", "--secret", f"TOKEN@https://{host}"]
        script = f'curl -sS -d hello -H "X-Token: $TOKEN" https://{host}'

        def fetch(*trust, **env):
            done = cohab.exec("sh", "-c", script, flags=[*flags, *trust], env={"TOKEN": "t", **env})
            return done.returncode, done.stdout

        assert (fetch(), tokens) == ((60, ""), [])
        assert fetch("--ca", certificate) == (0, "hello")
        assert fetch(SSL_CERT_FILE=str(certificate)) == (0, "hello")
    assert tokens == ["t", "t"]


def test_proxy_variables_are_not_used(curl, hosts):
    proxies = dict.fromkeys(["http_proxy", "HTTP_PROXY", "ALL_PROXY"], f"http://{hosts['CLOSED']}")
    done = curl(
        "-sS", f"{hosts['HOST']}/status/200", env=proxies | {"no_proxy": "", "NO_PROXY": ""}
    )
    assert (done.returncode, done.stdout) == (0, "page\n")


def test_a_request_over_the_sandboxs_limit_is_not_sent(cohab, hosts):
    url = f"{hosts['HOST']}/status/200"
    flags = ["--allow", hosts["HOST"], "--limit", "requests=1"]
    done = cohab.exec("curl", "-sS", url, url, flags=flags)
    assert (done.returncode, done.stdout) == (55, "page\n")
    assert "Send failure" in done.stderr and "`requests` limit of 1" in done.stderr


def test_headers_that_are_too_large_are_named(cohab):
    with serving(lambda http: http.reply(200, b"", {"x": "x" * 100_000})) as host:
        done = cohab.exec("curl", "-sS", host, flags=["--allow", host])
    assert done.returncode == 56 and "headers are too large" in done.stderr


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (b"202 Accepted\r\ncontent-length: 0\r\n\r\n", 0),
        (b"200 OK\r\ncontent-length: 2\r\n\r\nok", 0),
        (b"200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\nx: trailer\r\n\r\n", 0),
        (b"413 Too Large\r\ncontent-length: 0\r\n\r\n", 22),
    ],
)
def test_an_upload_that_is_answered_early_goes_on_only_if_accepted(cohab, answer, code):
    size = 30_000_000  # More than the system's buffers hold.
    (cohab.workspace / "big").write_bytes(bytes(size))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(300)
        host = f"127.0.0.1:{server.getsockname()[1]}"
        flags = [*cohab.sandbox_flags, "--allow", host]
        command = [cohab.binary, "exec", *flags, "curl", "-sf", "-T", "big", host]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            connection, _ = server.accept()
            with connection, connection.makefile("rb") as request:
                while request.readline().strip():
                    pass
                connection.sendall(b"HTTP/1.1 " + answer)
                if code == 0:
                    assert len(request.read(size)) == size
                assert process.wait(300) == code


def test_a_retry_leaves_only_the_last_body_in_the_file(cohab):
    answers = [(503, b"try later"), (200, b"fine")]
    with serving(lambda http: http.reply(*answers.pop(0), {"retry-after": "0"})) as host:
        done = cohab.exec("curl", "-s", "--retry", 2, "-o", "f", host, flags=["--allow", host])
    assert (done.returncode, (cohab.workspace / "f").read_bytes()) == (0, b"fine")


def test_events_are_printed_as_they_arrive(cohab):
    first_was_read = threading.Event()

    def respond(http):
        http.start(200, {"transfer-encoding": "chunked"})
        http.send_chunk(b"one")
        http.send_chunk(b"two" if first_was_read.wait(300) else b"late")
        http.send_chunk(b"")

    with serving(respond) as host:
        command = [cohab.binary, "exec", "--allow", host, "curl", "-sN", host]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout.read(3) == b"one"
            first_was_read.set()
            assert process.stdout.read() == b"two"
