"""Traffic that leaves through an upstream proxy, and whom the host trusts on the way.

Only the test's proxy knows the names under `.test`, and it leads them all to loopback.
"""

import base64
import socket
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from servers import self_signed, serving

NO_VARIABLES = {
    case(f"{name}_proxy"): ""
    for name in ("http", "https", "all", "no")
    for case in (str.lower, str.upper)
}


def echo_token(http):
    http.reply(200, f"{http.path} {http.headers['x-token']}".upper().encode())


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def proxying(destination=None, status=200):
    """Joins every tunnel to `destination`, and answers plain requests itself."""
    seen = []

    def respond(http):
        seen.append((http.command, http.path, http.headers["proxy-authorization"]))
        if http.command != "CONNECT":
            return echo_token(http)
        if status != 200:
            return http.reply(status)
        with socket.create_connection(destination.split(":")) as server:
            http.start(200, {})
            threading.Thread(target=copy, args=[http.connection, server], daemon=True).start()
            copy(server, http.connection)
        http.hang_up()

    with serving(respond) as address:
        yield SimpleNamespace(url=f"http://{address}", address=address, seen=seen)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    """A server for https://api.test."""
    names = "-subj /CN=test -addext subjectAltName=DNS:api.test"
    tls = self_signed(tmp_path_factory.mktemp("api"), names)
    with serving(echo_token, tls) as address:
        yield SimpleNamespace(address=address, flags=["--ca", tls.certificate])


def fetch(cohab, url, *flags, **variables):
    script = f'curl -sS -H "X-Token: ${{TOKEN-none}}" {url}'
    env = {**NO_VARIABLES, "TOKEN": "hush", **variables}
    return cohab.exec("sh", "-c", script, flags=flags, env=env)


@pytest.mark.parametrize("image", [[], ["--image", "host"]])
def test_https_is_tunnelled_with_its_secret_and_the_proxys_password(cohab, api, image):
    with proxying(api.address) as proxy:
        flags = ["--proxy", f"http://me:p%40ss@{proxy.address}", *api.flags, *image]
        flags += ["--allow", "https://api.test", "--secret", "TOKEN@https://api.test"]
        script = 'curl -sS -H "X-Token: $TOKEN" https://api.test/a; env >&2'
        done = cohab("exec", *flags, "sh", "-c", script, env={"TOKEN": "hush"})
    assert done.stdout == "/A HUSH", done.stderr
    assert "p%40ss" not in done.stderr
    credentials = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert proxy.seen == [("CONNECT", "api.test:443", credentials)]


def test_a_native_socket_is_tunnelled(cohab, api):
    with proxying(api.address) as proxy:
        flags = ["--image", "host", "--proxy", proxy.url, "--allow", "api.test", *api.flags]
        done = cohab("exec", *flags, "curl", "-sS", "https://api.test:8443/a")
    assert done.stdout == "/A NONE", done.stderr
    assert proxy.seen == [("CONNECT", "api.test:8443", None)]


def test_a_proxy_on_loopback_gets_no_secret_in_the_clear(cohab):
    with proxying() as proxy:
        flags = ["--proxy", proxy.url, "--allow", "api.test", "--secret", "TOKEN@api.test"]
        done = fetch(cohab, "'http://api.test/a?b'", *flags)
    assert done.stdout.startswith("HTTP://API.TEST/A?B COHAB-SECRET-")
    assert "only over TLS" in cohab.events("network")[-1]["reason"]


def test_rules_are_about_the_destination_and_never_the_proxy(cohab):
    with proxying() as proxy:
        for url, rule in [("http://api.test", proxy.address), (proxy.url, "api.test")]:
            assert fetch(cohab, url, "--proxy", proxy.url, "--allow", rule).returncode == 7
    assert proxy.seen == []


def test_the_variables_count_only_when_asked_for_and_never_for_loopback(cohab, api):
    with proxying(api.address) as proxy, serving(echo_token) as local:
        variables = {"HTTPS_PROXY": proxy.url, "http_proxy": proxy.url}
        flags = ["--allow", "api.test", "--allow", local, *api.flags]
        for more in [], ["--proxy", "env"]:
            assert fetch(cohab, local, *flags, *more, **variables).stdout == "/ NONE"
        assert proxy.seen == []
        done = fetch(cohab, "https://api.test", *flags, "--proxy", "env", **variables)
    assert done.stdout == "/ NONE", done.stderr


def test_a_team_and_its_setup_take_the_flag(cohab, tmp_path):
    (tmp_path / "team.toml").write_text("""
        sandbox.network.allow = ["a.test"]
        setup = { run = "curl -sS http://b.test > /got", network.allow = ["b.test"] }
        agents.a = { program = "sh", args = ["-c", "cat /got; curl -sS http://a.test"] }
    """)
    with proxying() as proxy:
        env = {"COHAB_STORE": str(tmp_path / "store")}
        done = cohab("run", tmp_path / "team.toml", "--proxy", proxy.url, env=env)
    assert "HTTP://B.TEST/ NONEHTTP://A.TEST/ NONE" in done.stdout, done.stderr


def test_a_proxy_that_refuses_or_is_down_is_named(cohab):
    def failure(url):
        return fetch(cohab, "https://api.test", "--proxy", url, "--allow", "api.test").stderr

    with proxying(status=407) as proxy:
        assert f"the proxy {proxy.url} failed: it answered 407" in failure(proxy.url)
    assert f"the proxy {proxy.url} failed: Connection refused" in failure(proxy.url)


@pytest.mark.parametrize(("status", "headers"), [(407, {}), (503, {"x-squid-error": "ERR_DNS"})])
def test_the_proxys_own_error_page_does_not_reach_the_guest(cohab, status, headers):
    with serving(lambda http: http.reply(status, str(http.headers).encode(), headers)) as proxy:
        done = fetch(cohab, "http://a.test", "--proxy", f"me:hush@{proxy}", "--allow", "a.test")
    assert done.stdout == "" and f"failed: it answered {status}" in done.stderr


@pytest.mark.parametrize("url", ["socks5://me:hush@p", "https://me:hush@p", "http://me:hush@p:x"])
def test_an_unusable_proxy_is_refused_without_its_password(cohab, url):
    for flag, named in [(url, "the proxy must be"), ("env", "HTTPS_PROXY must be")]:
        done = fetch(cohab, "http://a.test", "--proxy", flag, HTTPS_PROXY=url)
        assert done.returncode == 125 and named in done.stderr and "hush" not in done.stderr


@pytest.mark.parametrize("is_ca", [True, False])
@pytest.mark.parametrize(
    ("names", "is_valid"),
    [
        ("-subj /CN=localhost", True),
        ("-subj /CN=other -addext subjectAltName=DNS:localhost", True),
        ("-subj /CN=localhost.test", False),
        ("-subj /O=localhost", False),
        ("-subj /CN=localhost -addext subjectAltName=DNS:other", False),
    ],
)
def test_ssl_cert_file_may_be_a_servers_own_certificate(cohab, tmp_path, names, is_valid, is_ca):
    tls = self_signed(tmp_path, names, is_ca)
    with serving(echo_token, tls) as address:
        url = "https://" + address.replace("127.0.0.1", "localhost")
        done = fetch(cohab, url, "--allow", url, SSL_CERT_FILE=str(tls.certificate))
        assert done.returncode == (0 if is_valid else 60), done.stderr
        assert fetch(cohab, url, "--allow", url).returncode == 60
