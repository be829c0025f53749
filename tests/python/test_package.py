"""What the wheel installs: the command, the types, and the examples in its manual."""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import cohab
import pytest
from support import examples

COMMAND = Path(sys.executable).with_name("cohab")


def test_the_wheel_is_abi3_and_holds_the_bundled_programs():
    assert "-abi3-" in metadata.distribution("cohab").read_text("WHEEL")
    assert metadata.version("cohab") == cohab.__version__
    files = {str(file) for file in metadata.files("cohab")}
    assert {f"cohab/programs/{name}.wasm" for name in ("sh", "python3", "curl", "llm")} <= files
    assert {"cohab/py.typed", "cohab/_cohab.pyi"} <= files


def test_the_wheel_can_be_published_with_its_notices():
    assert "-manylinux_" in metadata.distribution("cohab").read_text("WHEEL")
    notices = Path(cohab.__file__).with_name("programs") / "THIRD-PARTY-NOTICES.txt"
    for held in "wasmtime ", "libgit2-sys ", "jq-", "ripgrep-", "pip-", "CPython", "wasi-libc":
        assert f"\n{held}" in notices.read_text()
    assert "Stefan Krah" in notices.read_text() and "(c) <year> <" not in notices.read_text()


def test_the_first_run_compiles_nothing_unless_the_shipped_code_is_unfit(tmp_path):
    def misses(package, *flags):
        env = {"COHAB_CACHE_DIR": tempfile.mkdtemp(dir=tmp_path), "COHAB_LOG": "debug"}
        command = [sys.executable, "-m", "cohab", "exec", *flags, "sh", "-c", "echo hi | rg hi"]
        done = subprocess.run(command, cwd=package.parent, env=env, capture_output=True, text=True)
        assert done.stdout == "hi\n"
        return done.stderr.count(".code.zst")

    package = Path(cohab.__file__).parent
    assert misses(package) == 0
    damaged = shutil.copytree(package, tmp_path / "cohab")
    for code in damaged.glob("programs/precompiled/*"):
        packed = bytearray(code.read_bytes())
        packed[len(packed) // 2] ^= 1
        code.write_bytes(packed)
    assert misses(damaged) == 2
    # Once a guest could have replaced it, it is not even read. The shell is loaded before that.
    assert misses(damaged, "--dir", f"{damaged}::/package") == 1


def test_the_command_runs_a_team_with_the_bundled_programs(tmp_path):
    (tmp_path / "team.toml").write_text("""
        [agents.writer]
        program = "sh"
        args = ["-c", "echo 6 7 > numbers"]
        [agents.reader]
        program = "python3"
        args = ["-c", "a, b = open('numbers').read().split(); print(int(a) * int(b))"]
        after = ["writer"]
    """)
    printed = subprocess.check_output([COMMAND, "run", "team.toml", "--json"], cwd=tmp_path)
    assert json.loads(printed)["agents"]["reader"]["stdout"] == "42\n"


def test_the_command_passes_on_exit_codes_and_ends_on_ctrl_c():
    assert (
        subprocess.run([sys.executable, "-m", "cohab", "exec", "sh", "-c", "exit 7"]).returncode
        == 7
    )
    argv = [COMMAND, "exec", "sh", "-c", "echo started; sleep 1000"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"started\n"
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=120)[1]
        assert process.returncode == 130


def test_the_command_imports_little_and_the_library_no_framework(python):
    python.run("""
        import sys, cohab.__main__
        assert "asyncio" not in sys.modules
        from cohab import *
        assert not {"inspect_ai", "verifiers", "ray", "pydantic"} & sys.modules.keys()
    """)


def mypy(module, *arguments, cwd):
    done = subprocess.run([sys.executable, "-m", module, *arguments], cwd=cwd, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode()


def test_the_stubs_match_the_native_module(tmp_path):
    code, report = mypy("mypy.stubtest", "cohab._cohab", cwd=tmp_path)
    assert code == 0, report


def test_users_code_is_type_checked_in_both_forms(tmp_path):
    (tmp_path / "user.py").write_text("""
from typing import assert_type
import cohab

async def main() -> None:
    async with cohab.Sandbox(limits={"memory": "1GiB"}) as box:
        assert_type((await box.with_env({}).exec(["sh"])).stdout, str)
        await box.exec(["sh"], timeuot=1)  # type: ignore[call-arg]

with cohab.blocking.Sandbox(allow=["example.com"]) as box:
    assert_type(box.with_env({}).exec(["sh"]), cohab.Output)
    assert_type(box.agent("llm").ask("hello"), str)
    box.write("f", 1)  # type: ignore[arg-type]
cohab.blocking.Sandbox(alow=[])  # type: ignore[call-arg]
cohab.Sandbax  # type: ignore[attr-defined]
""")
    code, report = mypy("mypy", "--strict", "user.py", cwd=tmp_path)
    assert code == 0, report


@pytest.mark.parametrize(
    "example",
    examples("python-package.md") + examples("sessions.md") + examples("../README.md"),
    ids=lambda example: example[0],
)
def test_the_manuals_examples_run(python, example):
    python.run(f"""
        import ast, asyncio, cohab
        code = compile({example[1]!r}, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if coroutine := eval(code):
            asyncio.run(coroutine)
    """)
