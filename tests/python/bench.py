"""Times cohab from Python against verifiers' subprocess runtime, and prints a Markdown table.

Run it with `make bench-python`. It exits with 1 if a target is missed.
"""

import asyncio
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cohab
from cohab.verifiers import CohabConfig
from verifiers.v1.runtimes import SubprocessConfig, provision_runtime

ROUNDS = int(os.environ.get("ROUNDS", 30))
RUNS_PER_ROUND = 20
TARGET = 5

EMPTY = Path(os.environ["COHAB_WASM"]) / "test_empty_process.wasm"
NATIVE_EMPTY = shutil.which("true")
ONE_LINE = ["sh", "-c", "echo hi > f; cat f"]


def check(result, stdout=""):
    assert (result.exit_code, result.stdout) == (0, stdout), result


async def microseconds(work):
    start = time.perf_counter()
    for _ in range(RUNS_PER_ROUND):
        await work()
    return (time.perf_counter() - start) / RUNS_PER_ROUND * 1e6


def describe(times):
    low, median, high = statistics.quantiles(times, n=4)
    return f"{median:.0f}µs ({low:.0f}µs to {high:.0f}µs)"


async def row(name, ours, peer, target=None, peer_name="verifiers' subprocess runtime"):
    """Times the two in alternation, after a run of each. Returns whether `target` is met."""
    await ours()
    await peer()
    rounds = [(await microseconds(ours), await microseconds(peer)) for _ in range(ROUNDS)]
    our_times, peer_times = zip(*rounds, strict=True)
    ratio = statistics.median(peer_times) / statistics.median(our_times)
    is_met = target is None or ratio >= target
    goal = "none" if target is None else f"at least {target}" + ("" if is_met else ", **missed**")
    figures = f"{describe(our_times)} | {peer_name}: {describe(peer_times)}"
    print(
        f"| {name} | {figures} | {ratio:.2f}\N{MULTIPLICATION SIGN} as fast | {goal} |", flush=True
    )
    return is_met


async def lifecycle():
    async with cohab.Sandbox() as box:
        check(await box.exec([EMPTY]))


async def runtime_lifecycle(config, argv, stdout=""):
    async with provision_runtime(config) as runtime:
        check(await runtime.run(argv, {}), stdout)


async def one_line_in_a_new_sandbox():
    async with cohab.Sandbox() as box:
        check(await box.exec(ONE_LINE), "hi\n")


def first_run(program, script):
    """The wheel's command, with nothing in the code cache."""
    times = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            command = [Path(sys.executable).with_name("cohab"), "exec", program, "-c", script]
            start = time.perf_counter()
            subprocess.run(command, env={"COHAB_CACHE_DIR": cache}, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    seconds = statistics.median(times)
    goal = "at most 1" + ("" if seconds <= 1 else ", **missed**")
    print(f"| The first `{program}` after installing the wheel | | | {seconds:.2f} s | {goal} |")
    return seconds <= 1


async def main(scratch):
    peer, backend = SubprocessConfig(), CohabConfig(allow=[], programs={"empty": str(EMPTY)})
    print("| Work | cohab | Peer | Result | Target |\n|---|---|---|---|---|")
    async with cohab.Sandbox() as box, provision_runtime(peer) as runtime:

        async def one_line():
            check(await box.exec(ONE_LINE), "hi\n")

        async def peers_one_line():
            check(await runtime.run(ONE_LINE, {}), "hi\n")

        async def native_one_line():
            pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
            bash = await asyncio.create_subprocess_exec("bash", *ONE_LINE[1:], cwd=scratch, **pipes)
            assert await bash.communicate() == (b"hi\n", b"")

        met = [
            await row(
                "From Python: a shell one-liner", one_line, native_one_line, 3, "native bash"
            ),
            await row(
                "From Python: create a sandbox, run an empty program, close it",
                lifecycle,
                lambda: runtime_lifecycle(peer, [NATIVE_EMPTY]),
                TARGET,
            ),
            await row("From Python: a shell one-liner", one_line, peers_one_line, TARGET),
            await row(
                "From Python: create a sandbox, run that command, close it",
                one_line_in_a_new_sandbox,
                lambda: runtime_lifecycle(peer, ONE_LINE, "hi\n"),
            ),
            await row(
                "As a verifiers runtime: start, run an empty program, stop",
                lambda: runtime_lifecycle(backend, ["empty"]),
                lambda: runtime_lifecycle(peer, [NATIVE_EMPTY]),
            ),
        ]
    met += [first_run("sh", ONE_LINE[2]), first_run("python3", "print(1)")]
    return 0 if all(met) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(main(scratch)))
