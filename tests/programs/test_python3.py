"""The bundled python3, where it has no native twin to compare with. See also tests/differential."""

import bz2
import json
import lzma
import shutil
import socket
import threading
from pathlib import Path
from textwrap import dedent

import pytest
from servers import serving

BINARY = bytes(range(256)) * 8192


def python(cohab, code, *args, **options):
    """The stdout of a program that succeeds."""
    done = cohab.exec("python3", "-c", dedent(code), *args, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def respond(http):
    match http.path:
        case "/missing":
            http.reply(404, b"no such page")
        case "/moved":
            http.reply(302, b"", {"location": "/there", "set-cookie": "seen=1"})
        case "/chunks":
            http.start(200, {"transfer-encoding": "chunked"})
            for chunk in (b"one\n", b"two\n", b""):
                http.send_chunk(chunk)
        case "/short":
            http.reply(200, b"half", {"content-length": 8})
            http.hang_up()
        case "/short-chunks":
            http.start(200, {"transfer-encoding": "chunked"})
            http.send_chunk(b"half")
            http.hang_up()
        case "/silent":
            http.rfile.read()
        case "/mirror":
            http.reply(200, http.body)
        case _:
            seen = {name.lower(): value for name, value in http.headers.items()}
            seen |= {"request": f"{http.command} {http.path}", "body": http.body.decode()}
            http.reply(200, json.dumps(seen).encode(), {"Content-Type": "application/json"})


@pytest.fixture(scope="module")
def host():
    with serving(respond) as address:
        yield address


@pytest.fixture
def online(cohab, host):
    """Runs a program that has urllib's names, and the server's address in `HOST` and `URL`."""
    prelude = f"from urllib.request import *\nHOST = {host!r}\nURL = 'http://' + HOST\n"
    return lambda code: python(cohab, prelude + dedent(code), flags=["--allow", f"http://{host}"])


def test_the_standard_library_imports(cohab):
    code = """
        import importlib, sys
        for name in sorted(sys.stdlib_module_names - {"antigravity", "this"}):
            try:
                name.startswith("_") or importlib.import_module(name)
            except ImportError:
                print(name)
    """
    other_systems = "msvcrt nt winreg winsound"
    ruled_out = """
        ctypes curses ensurepip fcntl grp idlelib mmap pty readline resource
        syslog termios tkinter tty turtle turtledemo
    """
    assert python(cohab, code).split() == sorted(f"{other_systems} {ruled_out}".split())


def test_the_environment_holds_nothing_from_the_build(cohab):
    code = "import os, sys; print(dict(os.environ), sys.path)"
    expected = "{'A': 'é'} ['', '/.python/lib/python3.14']\n"
    assert python(cohab, code, flags=["--env", "A=é"]) == expected


def test_a_module_of_the_user_hides_one_that_the_snapshot_holds(cohab):
    (cohab.workspace / "random.py").write_text("mine = True")
    assert python(cohab, "import random; print(random.mine)") == "True\n"


@pytest.mark.parametrize(
    ("code", "explanation"),
    [
        ("import threading; threading.Thread(target=print).start()", "WASI has no threads"),
        ("import concurrent.futures as f; f.ThreadPoolExecutor().submit(int)", "has no threads"),
        ("import multiprocessing; multiprocessing.Pool(2)", "use subprocess"),
        ("import queue; queue.Queue().get()", "would wait for ever"),
        ("import queue; queue.SimpleQueue().get()", "would wait for ever"),
        ("import threading; a = threading.Lock(); a.acquire(); a.acquire()", "would wait for ever"),
        ("import threading; a = threading.Lock()\nwith a, a: pass", "would wait for ever"),
        ("import shutil; shutil.disk_usage('.')", "size of a disk"),
        ("import os; os.fork()", "WASI has no fork"),
        ("import signal; signal.alarm(1)", "WASI has no signals"),
        ("import ssl; ssl.create_default_context().wrap_socket(None)", "host does TLS"),
        ("import ctypes", "cannot load native code"),
        ("import package.fast", "fast.cpython-314-x86_64-linux-gnu.so is a native extension"),
        ("import subprocess; subprocess.run('./native')", "only scripts with #!"),
        ("import subprocess; subprocess.run('true', preexec_fn=print)", "preexec_fn"),
        ("import subprocess; subprocess.run(['echo', b'\\xff'])", "only valid UTF-8"),
    ],
)
def test_what_wasi_rules_out_fails_and_says_why(cohab, code, explanation):
    (cohab.workspace / "package").mkdir()
    for name in ("native", "package/fast.cpython-314-x86_64-linux-gnu.so"):
        (cohab.workspace / name).write_bytes(b"\x7fELF")
    done = cohab.exec("python3", "-c", code)
    assert done.returncode == 1
    assert explanation in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("option", ["-O", "-i", "-X dev", "--check-hash-based-pycs"])
def test_an_unsupported_option_is_named(cohab, option):
    done = cohab.exec("python", *option.split(), "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"option {option} is not supported" in done.stderr


@pytest.mark.parametrize(
    "expression",
    [
        "repr(nested)",
        "nested == deepen([])",
        "json.dumps(nested)",
        "json.loads('[' * 100_000)",
        "pickle.dumps(nested)",
        "isinstance(1, deepen(int, lambda kind: (kind,)))",
        "issubclass(int, deepen(int, lambda kind: (kind,)))",
        "str(deepen('', ValueError))",
        "deepen(ValueError(), lambda error: ExceptionGroup('', [error])).split(KeyError)",
        "(through_c := lambda _: list(map(through_c, [0])))(0)",
        "(kind := type('T', (), {}), setattr(kind, '__call__', kind()), kind()())",
        "type('T', (), {'__getattr__': lambda self, name: self.again})().first",
    ],
)
def test_deep_recursion_through_c_is_an_exception_and_not_a_trap(cohab, expression):
    code = f"""
        import json, pickle, sys
        def deepen(value, wrap=lambda value: [value]):
            for _ in range(100_000):
                value = wrap(value)
            return value
        nested = deepen([])
        sys.setrecursionlimit(1_000_000)
        try:
            {expression}
        except RecursionError:
            print("caught")
    """
    assert python(cohab, code) == "caught\n"


def test_deep_source_is_an_exception_and_not_a_trap(cohab):
    code = """
        import ast
        N = 20_000
        sources = ["1" + "+1" * N, "a" + ".b" * N, "f" + "()" * N, "a" + "[0]" * N, "-" * N + "1"]
        sources += ["not " * N + "1", "lambda: " * N + "1", "1 if 1 else " * N + "1"]
        sources += ["2**" * N + "2", "if a: pass\\n" + "elif a: pass\\n" * N]
        sources += ["x: a" + ".b" * N]
        tree = ast.Constant(1)
        for _ in range(N):
            tree = ast.UnaryOp(ast.USub(), tree, lineno=1, col_offset=0)
        for source in [*sources, ast.Expression(tree)]:
            for step in ast.parse, lambda source: compile(source, "", "exec"):
                try:
                    step(source) if isinstance(source, str) else compile(source, "", "eval")
                except (RecursionError, MemoryError):
                    print("caught")
        print(eval("1" + "+1" * 1000))
    """
    assert python(cohab, code) == "caught\n" * 24 + "1001\n"


@pytest.mark.parametrize(
    "script",
    [
        """python3 -c 'fill(open("/tmp/f", "wb"))'""",
        """python3 -c 'fill(open("/tmp/f", "ab", buffering=0))'""",
        """python3 -c 'fill(open(1, "wb", buffering=0))' >/tmp/f""",
    ],
)
def test_each_write_past_the_disk_limit_gives_enospc(cohab, script):
    fill = """
        import builtins, errno, sys
        def fill(file):
            for _ in range(2):
                try:
                    file.write(bytes(1 << 21))
                except OSError as error:
                    print(errno.errorcode[error.errno], file=sys.stderr)
        builtins.fill = fill
    """
    (cohab.workspace / "sitecustomize.py").write_text(dedent(fill))
    done = cohab.exec("sh", "-c", script, flags=["--disk", "1MiB", "--env", "PYTHONPATH=/"])
    assert done.stderr.splitlines().count("ENOSPC") == 2, done.stderr


def test_a_read_only_mount_is_not_writable_and_keeps_its_modes(cohab, tmp_path):
    (tmp_path / "kept").mkdir(0o750)
    code = """
        import errno, os
        print(os.access("/kept", os.W_OK), os.access("/kept", os.R_OK), os.access("/", os.W_OK))
        try:
            os.chmod("/kept", 0o700)
        except OSError as error:
            print(errno.errorcode[error.errno], error.filename, oct(os.stat("/kept").st_mode))
        open("f", "w").close()
        os.chmod("f", 0o6711)
    """
    printed = python(cohab, code, flags=["--dir-ro", f"{tmp_path}/kept::/kept"])
    assert printed == "False True True\nEROFS /kept 0o40750\n"
    assert (cohab.workspace / "f").stat().st_mode == 0o100711


def test_compressed_files_are_those_of_a_native_python(cohab):
    for module in bz2, lzma:
        (cohab.workspace / module.__name__).write_bytes(module.compress(BINARY))
    code = """
        import bz2, lzma
        for module in bz2, lzma:
            data = module.open(module.__name__).read()
            # Never closed.
            globals()[f"kept_{module.__name__}"] = file = module.open(module.__name__, "wb")
            file.write(data[::-1])
    """
    python(cohab, code)
    for module in bz2, lzma:
        assert module.decompress((cohab.workspace / module.__name__).read_bytes()) == BINARY[::-1]


def test_a_compressor_past_the_memory_limit_raises_and_abandoned_ones_are_freed(cohab):
    code = """
        import bz2, lzma
        for _ in range(50):
            bz2.BZ2Decompressor()
        try:
            lzma.compress(b"", preset=9)
        except MemoryError:
            print("no memory")
    """
    assert python(cohab, code, flags=["--memory", "256MiB", "--limit", "guests=8"]) == "no memory\n"


def test_a_time_zone_is_not_ignored_in_silence(cohab):
    done = cohab.exec("python3", "-c", "pass", flags=["--env", "TZ=Asia/Tokyo"])
    assert "TZ=Asia/Tokyo is ignored" in done.stderr


def test_a_child_that_is_left_running_is_stopped_and_named(cohab):
    done = cohab.exec("python3", "-c", "import subprocess; subprocess.Popen(['sleep', '999'])")
    assert done.returncode == 0
    assert "stopping sleep" in done.stderr


def test_a_child_that_traps_is_reported_and_the_parent_goes_on(cohab):
    code = """
        import subprocess, sys
        print(subprocess.call([sys.executable, "-c", "import os; os.abort()"]))
    """
    assert python(cohab, code) == "-6\n"


def test_sh_runs_python_runs_sh_under_the_per_agent_gate(cohab):
    script = """python3 -c 'import os; print(os.popen("echo inner | tr a-z A-Z").read().strip())'"""
    done = cohab.exec("sh", "-c", f"{script}; echo outer", flags=["--gate", "per-agent"])
    assert (done.returncode, done.stdout) == (0, "INNER\nouter\n"), done.stderr
    launches = cohab.events("launch")
    programs = {event["guest"]: event["program"] for event in launches}
    edges = [(programs.get(event["parent"]), event["program"]) for event in launches]
    assert edges[:3] == [(None, "sh"), ("sh", "python3"), ("python3", "sh")]


def test_pytest_runs_a_project_from_a_mounted_pythonpath(cohab, tmp_path):
    packages = tmp_path / "packages"
    installed = Path(pytest.__file__).parents[1]
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(installed / name, packages / name)
    for metadata in installed.glob("pluggy-*.dist-info"):
        shutil.copytree(metadata, packages / metadata.name)
    shutil.copy(installed / "py.py", packages)
    (cohab.workspace / "calc.py").write_text("def double(n):\n    return n + 2\n")
    (cohab.workspace / "tests").mkdir()
    tests = """
        import logging, os, subprocess, pytest
        from calc import double

        @pytest.mark.parametrize("n", [2, 3])
        def test_double(n):
            print("from print")
            os.system("echo from a child")
            assert double(n) == 2 * n

        def test_fixtures(tmp_path, capfd, caplog, monkeypatch):
            monkeypatch.chdir(tmp_path)
            (tmp_path / "f").write_text("x" * 200_000)
            subprocess.run(["cat", "f"], check=True)
            print("y" * 200_000)
            assert len(capfd.readouterr().out) == 400_001
            logging.warning("logged")
            assert "logged" in caplog.text
    """
    (cohab.workspace / "tests/test_calc.py").write_text(dedent(tests))
    flags = ["--dir-ro", f"{packages}::/packages", "--env", "PYTHONPATH=/packages"]
    done = cohab.exec("python3", "-m", "pytest", flags=flags)
    assert (done.returncode, done.stderr) == (1, "")
    assert "1 failed, 2 passed in" in done.stdout
    assert "assert 5 == (2 * 3)" in done.stdout
    assert "from print\nfrom a child\n" in done.stdout.partition("Captured stdout call")[2]


def test_urllib_sends_the_method_headers_and_body(online, host):
    code = """
        request = Request(URL + "/a%20b?q=1", b"sent", {"X-Mine": "yes"}, method="PUT")
        with urlopen(request) as response:
            assert (response.status, response.reason) == (200, "OK")
            assert dict(response.headers)["Content-Type"] == "application/json"
            print(response.read().decode())
    """
    expected = {"request": "PUT /a%20b?q=1", "body": "sent", "x-mine": "yes", "host": host}
    assert expected.items() <= json.loads(online(code)).items()


def test_urllib_follows_redirects_with_cookies_and_raises_for_a_status(online):
    code = """
        import json, urllib.error
        seen = json.load(build_opener(HTTPCookieProcessor()).open(URL + "/moved"))
        print(seen["request"], seen["cookie"])
        try:
            urlopen(URL + "/missing")
        except urllib.error.HTTPError as error:
            print(error, error.read())
    """
    assert online(code) == "GET /there seen=1\nHTTP Error 404: Not Found b'no such page'\n"


def test_large_and_chunked_bodies_arrive_whole(online, cohab):
    (cohab.workspace / "data").write_bytes(BINARY)
    code = """
        data = open("data", "rb").read()
        for body in data, open("data", "rb"), iter([data[:5], data[5:]]):
            print(urlopen(URL + "/mirror", body).read() == data)
        print(list(urlopen(URL + "/chunks")))
    """
    assert online(code) == "True\n" * 3 + "[b'one\\n', b'two\\n']\n"


def test_one_connection_object_serves_many_requests_and_unread_responses_are_freed(online):
    code = """
        import gc, http.client, json
        connection = http.client.HTTPConnection(HOST)
        for method in "GET", "HEAD", "DELETE":
            connection.request(method, "/")
            print(json.loads(connection.getresponse().read() or "{}").get("request"))
        for _ in range(300):
            cycle = [urlopen(URL)]
            cycle.append(cycle)
            gc.collect()
    """
    assert online(code) == "GET /\nNone\nDELETE /\n"


@pytest.mark.parametrize("path", ["/short", "/short-chunks"])
def test_a_response_that_is_cut_off_is_an_error(online, path):
    code = f"""
        try:
            print(urlopen(URL + {path!r}).read())
        except ConnectionError:
            print("cut off")
    """
    assert online(code) == "cut off\n"


def test_a_silent_server_times_out(online):
    code = """
        try:
            urlopen(URL + "/silent", timeout=0.2)
        except TimeoutError as error:
            print(error)
    """
    assert online(code) == "timed out\n"


def test_a_server_that_has_yet_to_start_refuses_connections(cohab, host):
    code = f"""
import http.client, socket
port = {host.rpartition(":")[2]}
def request(name):
    client = http.client.HTTPConnection(name, port)
    client.request("GET", "/")
    client.getresponse()
for name in "localhost", "127.0.0.1":
    for attempt in request, lambda name: socket.create_connection((name, port)):
        try:
            attempt(name)
        except ConnectionRefusedError as error:
            print(isinstance(error, PermissionError))
"""
    done = cohab.exec("python3", "-c", code)
    assert done.stdout == "True\n" * 4, done.stderr


def test_the_network_policy_denies_by_default(cohab, host):
    done = cohab.exec("python3", "-c", f"import urllib.request as r; r.urlopen('http://{host}')")
    assert "URLError: <urlopen error [Errno 2] denied by the sandbox's network" in done.stderr
    assert [event["allowed"] for event in cohab.events("network")] == [False]


def test_https_is_checked_by_the_host(cohab, tls):
    with serving(lambda http: http.reply(200, b"private"), tls) as address:
        url = f"https://{address}"
        code = f"import urllib.request as r; print(r.urlopen({url!r}).read())"
        trusted = python(cohab, code, flags=["--allow", url, "--ca", tls.certificate])
        untrusted = cohab.exec("python3", "-c", code, flags=["--allow", url])
    assert trusted == "b'private'\n"
    assert "URLError" in untrusted.stderr
    assert "certificate is not trusted" in untrusted.stderr


def test_a_secret_goes_to_the_children_that_get_its_placeholder(cohab, host):
    fetch = f"""
        import json, os, urllib.request as r
        request = r.Request("http://{host}", headers={{"X-Token": os.environ.get("TOKEN", "none")}})
        print(json.load(r.urlopen(request))["x-token"], os.environ.get("TOKEN") == "real")
    """
    (cohab.workspace / "fetch.py").write_text(dedent(fetch))
    code = """
        import os, subprocess, sys
        subprocess.run([sys.executable, "fetch.py"])
        os.system("python3 fetch.py")
        subprocess.run([sys.executable, "fetch.py"], env={})
    """
    flags = ["--allow", host, "--secret", f"TOKEN@{host}"]
    printed = python(cohab, code, flags=flags, env={"TOKEN": "real"})
    assert printed == "real False\nreal False\nnone False\n"


def test_asyncio_waits_for_a_socket_and_a_child_at_once(cohab):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def shout():
            connection, _ = listener.accept()
            with connection:
                connection.sendall(connection.makefile("rb").readline().upper())

        threading.Thread(target=shout, daemon=True).start()
        port = listener.getsockname()[1]
        code = f"""
            import asyncio
            from asyncio.subprocess import PIPE

            async def main():
                reader, writer = await asyncio.open_connection("127.0.0.1", {port})
                answer = asyncio.create_task(reader.readline())
                child = await asyncio.create_subprocess_shell("echo relayed", stdout=PIPE)
                writer.write((await child.communicate())[0])
                print(await answer)
                writer.close()

            asyncio.run(main())
        """
        assert python(cohab, code, flags=["--allow", f"127.0.0.1:{port}"]) == "b'RELAYED\\n'\n"
