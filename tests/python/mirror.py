"""A loopback server that stands in for a git host and the registries of apt, pip, npm and cargo."""

import base64
import hashlib
import io
import json
import os
import ssl
import subprocess
import tarfile
import zipfile
from contextlib import contextmanager

from servers import serving

TOKEN = "s3cret-token"
GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}

# A source distribution of a C extension. Its own build backend needs nothing from an index.
FASTSUM = {
    "pyproject.toml": """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
""",
    "backend.py": """
import subprocess, sysconfig, zipfile

def build_wheel(directory, config_settings=None, metadata_directory=None):
    include = sysconfig.get_path("include")
    subprocess.check_call(["gcc", "-shared", "-fPIC", "-I", include, "fastsum.c", "-ofastsum.so"])
    name, info = "fastsum-1.0-py3-none-any.whl", "fastsum-1.0.dist-info"
    with zipfile.ZipFile(f"{directory}/{name}", "w") as wheel:
        wheel.write("fastsum.so")
        wheel.writestr(
            f"{info}/METADATA", "Metadata-Version: 2.1\\nName: fastsum\\nVersion: 1.0\\n"
        )
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: false\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
""",
    "fastsum.c": """
#include <Python.h>

static PyObject *add(PyObject *module, PyObject *args) {
    long a, b;
    return PyArg_ParseTuple(args, "ll", &a, &b) ? PyLong_FromLong(a + b) : NULL;
}

static PyMethodDef methods[] = {{"add", add, METH_VARARGS, NULL}, {NULL}};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fastsum", NULL, -1, methods};

PyMODINIT_FUNC PyInit_fastsum(void) { return PyModule_Create(&module); }
""",
}

# A server with a bug, and the tests that show it.
REPOSITORY = {
    "requirements.txt": "fastsum==1.0\n",
    "server.py": """
from http.server import BaseHTTPRequestHandler, HTTPServer
import fastsum

class Adder(BaseHTTPRequestHandler):
    def do_GET(self):
        a, b = map(int, self.path.strip("/").split("/"))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % fastsum.add(a, -b))

HTTPServer(("127.0.0.1", 8000), Adder).serve_forever()
""",
    "test_server.py": """
import unittest, urllib.request

class Adder(unittest.TestCase):
    def test_it_adds(self):
        self.assertEqual(urllib.request.urlopen("http://localhost:8000/40/2").read(), b"42")
""",
    "Makefile": "test:\n\tpython3 -m unittest\n",
}

# As many real packages do, it adds a user and gives that user files.
DEBIAN_PACKAGE = {
    "DEBIAN/control": "Package: greeter\nVersion: 1.0\nArchitecture: all\n"
    "Maintainer: Tests <tests@example.com>\nDescription: Greets\n",
    "DEBIAN/postinst": "#!/bin/sh\nset -e\nuseradd --system greeter\n"
    "install -d -o greeter -g greeter -m 2750 /var/lib/greeter\n",
    "usr/bin/greet": "#!/bin/sh\necho hello from apt\n",
    "etc/default/greeter": "LOUD=no\n",
}


def tarball(top, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"{top}/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def write_tree(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o755 if path.is_dir() or path.read_text().startswith("#!") else 0o644)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def pip_files():
    wheel, info = io.BytesIO(), "greeter-1.0.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeter.py", "print('hello from a wheel')\n")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n")
        tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        archive.writestr(f"{info}/WHEEL", tags)
        archive.writestr(f"{info}/RECORD", "")
    files = {}
    for name, data in [
        ("greeter-1.0-py3-none-any.whl", wheel.getvalue()),
        ("fastsum-1.0.tar.gz", tarball("fastsum-1.0", FASTSUM)),
    ]:
        page = f"/pip/{name.partition('-')[0]}/"
        files[page] = f'<!DOCTYPE html><a href="{name}#sha256={sha256(data)}">{name}</a>'.encode()
        files[page + name] = data
    return files


def apt_files(directory):
    write_tree(directory / "deb", DEBIAN_PACKAGE)
    build = ["dpkg-deb", "--root-owner-group", "--build", "deb", "greeter.deb"]
    subprocess.run(build, cwd=directory, check=True, capture_output=True)
    deb = (directory / "greeter.deb").read_bytes()
    where = f"Filename: greeter.deb\nSize: {len(deb)}\nSHA256: {sha256(deb)}\n"
    return {
        "/apt/./Packages": (DEBIAN_PACKAGE["DEBIAN/control"] + where).encode(),
        "/apt/greeter.deb": deb,
    }


def npm_files(url):
    manifest = {"name": "greeter", "version": "1.0.0"}
    sources = {"package.json": json.dumps(manifest), "index.js": "console.log('hello from npm')"}
    package = tarball("package", sources)
    dist = {"tarball": f"{url}/npm/greeter.tgz", "shasum": hashlib.sha1(package).hexdigest()}
    versions = {"1.0.0": {**manifest, "dist": dist}}
    listing = {"name": "greeter", "dist-tags": {"latest": "1.0.0"}, "versions": versions}
    return {"/npm/greeter": json.dumps(listing).encode(), "/npm/greeter.tgz": package}


def cargo_files(url):
    sources = {
        "Cargo.toml": '[package]\nname = "greeter"\nversion = "1.0.0"\nedition = "2021"\n',
        "src/lib.rs": 'pub const GREETING: &str = "hello from cargo";\n',
    }
    crate = tarball("greeter-1.0.0", sources)
    entry = {"name": "greeter", "vers": "1.0.0", "deps": [], "cksum": sha256(crate), "features": {}}
    return {
        "/cargo/config.json": json.dumps({"dl": f"{url}/cargo/dl"}).encode(),
        "/cargo/gr/ee/greeter": json.dumps(entry).encode(),
        "/cargo/dl/greeter/1.0.0/download": crate,
    }


class Mirror:
    """`url` serves the registries, and below /git a repository that needs `TOKEN` as a password."""

    def __init__(self, directory):
        self.directory = directory
        self.certificate = directory / "certificate.pem"
        self.files = {"/hello": b"hello\n"}
        self.url = self.plain_url = None

    def tls(self):
        key = self.directory / "key.pem"
        making = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        making += " -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        making += " -addext basicConstraints=CA:FALSE"
        outputs = ["-out", self.certificate, "-keyout", key]
        subprocess.run([*making.split(), *outputs], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.certificate, key)
        return context

    def fill(self):
        self.files |= pip_files() | apt_files(self.directory)
        self.files |= npm_files(self.url) | cargo_files(self.url)
        repository = self.directory / "git/adder"
        write_tree(repository, REPOSITORY)
        git = ["git", "-c", "user.name=Tests", "-c", "user.email=tests@example.com"]
        for arguments in ("init -q -b main", "add .", "commit -q -m Start"):
            subprocess.run([*git, *arguments.split()], cwd=repository, env=GIT_ENV, check=True)

    def respond(self, http):
        if http.path.startswith("/git/"):
            self.serve_git(http)
        elif http.path in self.files:
            kind = "text/html" if http.path.endswith("/") else "application/octet-stream"
            http.reply(200, self.files[http.path], {"content-type": kind})
        else:
            http.reply(404)

    def serve_git(self, http):
        credentials = base64.b64encode(f"user:{TOKEN}".encode()).decode()
        if http.headers.get("authorization") != f"Basic {credentials}":
            return http.reply(401, headers={"www-authenticate": 'Basic realm="git"'})
        path, _, query = http.path.partition("?")
        request = {
            "GIT_PROJECT_ROOT": str(self.directory),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": http.headers.get("git-protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": http.command,
            "CONTENT_TYPE": http.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": http.headers.get("content-encoding", ""),
        }
        answer = subprocess.check_output(
            ["git", "http-backend"], input=http.body, env=GIT_ENV | request
        )
        head, _, body = answer.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return http.reply(int(headers.pop("Status", "200")[:3]), body, headers)


@contextmanager
def serving_mirror(directory):
    mirror = Mirror(directory)
    with serving(mirror.respond, mirror.tls()) as secure, serving(mirror.respond) as plain:
        mirror.url, mirror.plain_url = f"https://{secure}", f"http://{plain}"
        mirror.fill()
        yield mirror
