"""Runs one fuzz target for a while, seeded from the tests, and reports what it found.

The corpus and the findings stay in DIRECTORY, so a later run goes on from there.
"""

import argparse
import gzip
import io
import os
import re
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent
# About what a WebAssembly program has.
STACK_BYTES = 1 << 20
MAX_FINDINGS = 20


def contents(*patterns: str) -> Iterator[bytes]:
    return (path.read_bytes() for pattern in patterns for path in ROOT.glob(pattern))


def shell() -> Iterator[bytes]:
    for file in contents("tests/differential/cases/*.toml"):
        yield from (case["script"].encode() for case in tomllib.loads(file.decode())["case"])
    for file in contents("tests/differential/cases/language.toml"):
        yield from re.findall(rb"\$\(\((.*?)\)\)", file)


def programs_for(command: bytes) -> Iterator[bytes]:
    for script in shell():
        yield from re.findall(rb"\b%s [^'|;]*'([^']+)'" % command, script)


def patch() -> Iterator[bytes]:
    old = b"".join(b"line %d\n" % number for number in range(20))
    new = old.replace(b"line 2\n", b"").replace(b"line 15\n", b"one\ntwo\n") + b"end"
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "a").write_bytes(old)
        Path(directory, "b").write_bytes(new)
        for style in "-u", "-U0", "-c", "--normal":
            done = subprocess.run(["diff", style, "a", "b"], cwd=directory, capture_output=True)
            yield old + b"\0" + done.stdout
    for script in shell():
        if b"patch" in script and b"@@" in script:
            yield old + b"\0" + script.replace(b"\\n", b"\n")


def tar() -> Iterator[bytes]:
    for dialect in tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT:
        for kind in tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.GNUTYPE_SPARSE:
            out = io.BytesIO()
            with tarfile.open(fileobj=out, mode="w", format=dialect) as archive:
                member = tarfile.TarInfo("directory/" * 12 + "file")
                member.type, member.linkname = kind, "../target"
                member.size = 5 * (kind == tarfile.REGTYPE)
                archive.addfile(member, io.BytesIO(b"hello"))
            yield out.getvalue()[:3072]
            yield gzip.compress(out.getvalue())


def rules() -> Iterator[bytes]:
    for file in contents("host/cohab/src/network/tests/*.rs", "tests/tests/network/rules.rs"):
        yield from re.findall(rb'"([^" \n]*[.:*][^" \n]*)"', file)


def team() -> Iterator[bytes]:
    yield from contents("guests/teams/*.toml", "guests/demo/*.toml", "tests/released/**/*.toml")
    for file in contents("docs/*.md"):
        yield from re.findall(rb"```toml\n(.*?)```", file, re.DOTALL)
    for file in contents("tests/tests/cli/*.rs"):
        yield from re.findall(rb'r#"(.*?\[.*?)"#', file, re.DOTALL)


def task() -> Iterator[bytes]:
    for file in contents("tests/released/**/*.jsonl", "docs/batches.md", "tests/tests/cli/*.rs"):
        yield from re.findall(rb'\{".*\}', file)


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    "shell": shell,
    "awk": lambda: programs_for(b"awk"),
    "sed": lambda: programs_for(b"sed"),
    "patch": patch,
    "tar": tar,
    "rules": rules,
    "team": team,
    "task": task,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("target", choices=SEEDS)
    parser.add_argument("seconds", type=int)
    parser.add_argument("directory", type=Path)
    options = parser.parse_args()
    directory = options.directory.absolute()
    corpus, findings, log = directory / "corpus", directory / "findings", directory / "log"
    for path in corpus, findings:
        path.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[options.target]()):
        (corpus / f"seed-{index}").write_bytes(seed)

    resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
    environment = {**os.environ, "FUZZ_TARGET": options.target, "LC_ALL": "C.UTF-8"}
    command = [options.binary.absolute(), corpus, f"-artifact_prefix={findings}/"]
    command += ["-max_len=4096", "-timeout=60", "-print_final_stats=1"]
    deadline, failures = time.monotonic() + options.seconds, 0
    with log.open("w") as output, tempfile.TemporaryDirectory() as scratch:
        # libFuzzer stops at its first finding.
        while (left := int(deadline - time.monotonic())) > 0 and failures < MAX_FINDINGS:
            arguments = [*command, f"-max_total_time={left}"]
            done = subprocess.run(arguments, cwd=scratch, env=environment, stderr=output)
            failures += done.returncode != 0

    counts = re.findall(rb"number_of_executed_units: (\d+)", log.read_bytes())
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{options.target}: {sum(map(int, counts)):,} executions in "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU time, {failures} failed; see {directory}"
    )
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
