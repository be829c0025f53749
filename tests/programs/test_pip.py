"""pip and venv in the bundled python3, against an index on loopback."""

import io
import tarfile
import zipfile

import pytest
from package_index import package_index

PROJECT = {
    "pyproject.toml": """
[build-system]
requires = ["flit_core"]
build-backend = "flit_core.buildapi"

[project]
name = "calc"
version = "1.0"
description = "Doubles"
optional-dependencies.test = ["pytest"]
scripts.double = "calc:main"
""",
    "src/calc.py": """import sys

def double(n):
    return n + 2

def main():
    print(double(int(sys.argv[1])))
""",
    "tests/test_calc.py": "import calc\n\ndef test_double():\n    assert calc.double(3) == 6\n",
}
EXTENSION = {
    "setup.py": "from setuptools import Extension, setup\n"
    "setup(name='fast', version='1', ext_modules=[Extension('fast', ['fast.c'])])\n",
    "fast.c": "",
}
GREETER = "import sys\ndef main():\n    print('hello from', sys.prefix)\n"


def write_tree(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def wheel(name, version, tag="py3-none-any"):
    packed, info = io.BytesIO(), f"{name}-{version}.dist-info"
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(f"{name}.py", GREETER)
        # Large enough for pip to draw a progress bar.
        archive.writestr(f"{info}/padding", bytes(600_000))
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        archive.writestr(f"{info}/METADATA", metadata)
        archive.writestr(f"{info}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}")
        archive.writestr(f"{info}/entry_points.txt", f"[console_scripts]\ngreet = {name}:main\n")
        archive.writestr(f"{info}/RECORD", "")
    return {f"{name}-{version}-{tag}.whl": packed.getvalue()}


def source_archive():
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in PROJECT.items():
            member = tarfile.TarInfo(f"calc-1.0/{name}")
            member.size, member.mtime = len(text), 1_700_000_000
            archive.addfile(member, io.BytesIO(text.encode()))
    return {"calc-1.0.tar.gz": packed.getvalue()}


@pytest.fixture(scope="module")
def index(wheels, tls):
    files = {path.name: path.read_bytes() for path in wheels} | source_archive()
    files |= wheel("greeter", "1.0") | wheel("greeter", "2.0")
    files |= wheel("native", "1.0", "cp314-cp314-manylinux_2_28_x86_64")
    with package_index(files, tls) as url:
        yield url


@pytest.fixture
def sh(cohab, pip_flags):
    def sh(script, status=0, flags=(), **options):
        done = cohab.exec("sh", "-ec", script, flags=[*pip_flags, *flags], **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout if status == 0 else done.stderr

    return sh


def test_a_wheel_is_installed_upgraded_and_removed(sh, cohab):
    printed = sh("pip install greeter==1.0 2>&1; greet")
    assert printed.endswith("Successfully installed greeter-1.0\nhello from /.python\n")
    assert "WARNING" not in printed
    assert [path.name for path in cohab.workspace.iterdir()] == [".python"]
    assert (cohab.workspace / ".python/.gitignore").read_text() == "*\n"
    assert sh("python3 -m pip install -qU greeter; pip3 freeze") == "greeter==2.0\n"
    assert "No module named 'greeter'" in sh("python3 -S -c 'import greeter'", 1)
    assert "greet: command not found" in sh("pip uninstall -qy greeter; greet", 127)


def test_a_private_index_gets_the_secret_and_a_second_download_comes_from_the_cache(sh, index):
    url = f"{index.replace('//', '//me:$TOKEN@')}/private"
    script = f"for to in a b; do pip download -d $to -i {url} greeter; done; cmp a/* b/*"
    printed = sh(script, flags=["--secret", f"TOKEN@{index}"], env={"TOKEN": "real"})
    assert "Using cached" in printed


def test_pip_is_held_to_the_policy(cohab, index):
    done = cohab.exec("pip", "install", "--retries=1", "-i", f"{index}/simple", "greeter")
    assert done.returncode == 1
    assert "denied by the sandbox's network policy" in done.stderr
    assert {event["allowed"] for event in cohab.events("network")} == {False}


def test_a_virtual_environment_keeps_its_packages_to_itself(sh):
    script = """
        set -- 'import greeter; greeter.main()'
        python3 -m venv v
        v/bin/pip install -q greeter
        v/bin/greet
        python3 -c 'import greeter' 2>/dev/null || echo not outside
        . v/bin/activate
        python -c 'import sys; print(sys.executable, sys.base_prefix)'
        python -c 'import subprocess, sys; subprocess.run([sys.executable, "-c", sys.argv[1]])' "$1"
        python -c 'import subprocess, sys; subprocess.run(["python3", "-c", sys.argv[1]])' "$1"
        deactivate
        python3 -m venv --without-pip 'a b'
        'a b/bin/python' -c 'import sys; print(sys.prefix)'
    """
    inside = "hello from /v"
    expected = [inside, "not outside", "/v/bin/python /.python", inside, inside, "/a b"]
    assert sh(script).splitlines() == expected


def test_a_source_archive_is_built_in_isolation(sh):
    assert sh("pip install -q calc; double 5; pip freeze") == "7\ncalc==1.0\n"


def test_setuptools_installs_a_project_and_says_what_an_extension_needs(sh, cohab):
    setup = "from setuptools import setup\nsetup(name='flat', version='1', py_modules=['flat'])\n"
    write_tree(cohab.workspace / "flat", {"setup.py": setup, "flat.py": ""})
    write_tree(cohab.workspace / "fast", EXTENSION)
    script = """
        export PIP_NO_COMPILE=0
        pip install -q setuptools
        pip install -q --no-build-isolation -e ./flat
        echo 'print("edited")' >flat/flat.py
        cd /tmp; python3 -c 'import flat'
    """
    assert sh(script) == "edited\n"
    assert "to compile, use an image" in sh("pip install --no-build-isolation ./fast", 1)


def test_a_wheel_of_compiled_code_points_to_an_image(sh):
    note = sh("pip install greeter native", 1).splitlines()[-1]
    assert "the wheels of native hold compiled code" in note
    assert "use an image" in note
    assert "use an image" not in sh("pip install greeter missing", 1)


def test_a_project_is_installed_editable_with_its_test_dependencies(sh, cohab):
    write_tree(cohab.workspace, PROJECT)
    script = """
        pip install -q --no-compile -e '.[test]'
        pytest -q | tail -n1
        sed -i 's/n + 2/n * 2/' src/calc.py
        pytest -q | tail -n1
        double 21
    """
    before, after, doubled = sh(script).splitlines()
    assert (before[:8], after[:8], doubled) == ("1 failed", "1 passed", "42")
