"""Real clients and package managers in an image, with no flags, against a loopback mirror."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import cohab
import pytest
from mirror import TOKEN
from support import sh


def run(box, script, **options):
    output = box.exec(["sh", "-ec", script], **options)
    assert output.exit_code == 0, output.stdout + output.stderr
    return output.stdout


def last_line(box, script, **options):
    return run(box, script, **options).splitlines()[-1]


@pytest.fixture
def online(mirror, debian):
    """Makes sandboxes whose rules have a scheme, so that the host opens the TLS of each request."""
    made = []

    def online(image=debian, **settings):
        network = {"allow": [mirror.url, mirror.plain_url], "ca_files": [mirror.certificate]}
        made.append(cohab.blocking.Sandbox(image=image, **{**network, **settings}))
        return made[-1]

    yield online
    for box in made:
        box.close(grace=0)


def test_curl_is_logged_under_its_launchs_name(online, mirror):
    box = online()
    events = box.events()
    script = f"curl -fsS {mirror.url}/hello {mirror.plain_url}/hello"
    assert run(box, script, name="fetcher") == "hello\nhello\n"
    assert {event["guest"] for event in events.drain() if event["kind"] == "network"} == {"fetcher"}


def test_curl_is_tunnelled_where_a_socket_is_allowed(online, mirror):
    box = online(allow=[mirror.url.removeprefix("https://")])
    script = f"curl -fsS -w '%{{certs}}' {mirror.url}/hello"
    assert mirror.certificate.read_text().strip() in run(box, script)


def test_git_clones_a_private_repository_without_seeing_the_token(online, mirror):
    box = online(secrets={"TOKEN": cohab.Secret(TOKEN, [mirror.url])})
    clone = f"git clone -q {mirror.url.replace('//', '//user:$TOKEN@')}/git/adder /src"
    assert box.exec(sh(clone)).exit_code != 0
    seen = run(box, f"{clone}; git -C /src log --format=%s; env", secrets=["TOKEN"])
    assert seen.startswith("Start\n")
    assert TOKEN not in seen + box.read_text("/src/.git/config")


@pytest.mark.parametrize("scheme", ["url", "plain_url"])
def test_apt_installs_a_package_that_adds_a_user(online, mirror, scheme):
    box = online()
    box.write("/etc/apt/sources.list", f"deb [trusted=yes] {getattr(mirror, scheme)}/apt ./\n")
    assert last_line(box, "apt-get update; apt-get install -y greeter; greet") == "hello from apt"
    assert "greeter:" in box.read_text("/etc/passwd")
    assert ("/usr/bin/greet", "added") in box.changes()
    run(box, "apt-get purge -y greeter; ! command -v greet")


def test_pip_builds_and_installs_a_c_extension(online, mirror):
    box = online(env={"PIP_INDEX_URL": f"{mirror.url}/pip", "PIP_BREAK_SYSTEM_PACKAGES": "1"})
    script = "pip install fastsum; python3 -c 'import fastsum; print(fastsum.add(40, 2))'"
    assert last_line(box, script) == "42"


def test_useradd_and_tar_may_name_other_owners(online):
    script = """
        useradd --create-home alice
        echo hi > note; tar cf notes.tar --owner alice:1000 --group staff:50 note; rm note
        tar xf notes.tar -C /home/alice; chown -R alice /home/alice; cat /home/alice/note
    """
    assert run(online(), script) == "hi\n"


def test_requests_and_httpx(online, mirror):
    # httpx is pure Python, so the image borrows the one that these tests have.
    box = online(mounts=[cohab.Mount(sysconfig.get_path("purelib"), "/opt/site", read_only=True)])
    for client, env in (("requests", {}), ("httpx", {"PYTHONPATH": "/opt/site"})):
        code = f"import {client}; print({client}.get('{mirror.url}/hello').text, end='')"
        assert run(box, f'python3 -c "{code}"', env=env) == "hello\n"


def test_uv_installs_a_wheel(online, mirror):
    box = online(mounts=[cohab.Mount(Path(os.environ["COHAB_UV"]).parent, "/opt/uv", True)])
    script = "uv venv /env; uv pip install -p /env greeter; /env/bin/python -m greeter"
    env = {"PATH": "/usr/bin:/opt/uv", "UV_DEFAULT_INDEX": f"{mirror.url}/pip"}
    assert last_line(box, script, env=env) == "hello from a wheel"


def test_the_hosts_npm_installs_a_package(online, mirror):
    prefix = Path(shutil.which("npm")).parents[1]
    mounts = [] if prefix.is_relative_to("/usr") else [cohab.Mount(prefix, str(prefix), True)]
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "npm_config_registry": f"{mirror.url}/npm/"}
    script = "mkdir /app; cd /app; npm install greeter; node -r greeter -e ''"
    assert last_line(online("host", mounts=mounts), script, env=env) == "hello from npm"


def test_cargo_builds_with_a_dependency(online, mirror):
    toolchain = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    box = online(mounts=[cohab.Mount(toolchain, "/opt/rust", read_only=True)])
    env = {
        "PATH": "/opt/rust/bin:/usr/bin:/bin",
        "CARGO_REGISTRIES_MIRROR_INDEX": f"sparse+{mirror.url}/cargo/",
    }
    run(box, "cargo new /app; cd /app; cargo add --registry mirror greeter", env=env)
    box.write("/app/src/main.rs", 'fn main() { println!("{}", greeter::GREETING) }')
    assert run(box, "cargo run", cwd="/app", env=env) == "hello from cargo\n"
