"""Prints the licence notices of all that the command, the wheel and the bundled programs hold.

Crates come from cargo's own graph. The arguments are the other sources that a build has fetched.
"""

import argparse
import json
import re
import subprocess
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).absolute().parents[1]
NOTICE = re.compile(r"(un)?licen[cs]e|copying|notice|copyright", re.IGNORECASE)
BLANK_COPYRIGHT = re.compile(r"^Copyright \(c\) <year> <[\w ]+>.*", re.MULTILINE)
SOURCE_CODE = {".c", ".h", ".html", ".py", ".pyc", ".rs", ".sh"}
NOT_BUILT = {"examples", "test", "testdata", "tests", "winhttp"}

INTRODUCTION = """\
cohab is under the Apache-2.0 or MIT licence. It includes the software below.

git.wasm holds libgit2, which is under the GPL version 2 with a linking exception. Its source is
that of the libgit2-sys crate, with the changes in guests/programs/git/wasi of cohab's source.

python3.wasm holds CPython 3.14 as componentize-py builds it, with zlib (Zlib), SQLite (public
domain) and the parts marked "in CPython" below. Doc/license.rst in its source credits smaller ones.
"""

# No build fetches the source of these. Each has its licence, and the holders that its source names.
PREBUILT = {
    "Expat, in CPython": (
        "MIT",
        "1998-2000 Thai Open Source Software Center Ltd and Clark Cooper",
        "2001-2025 Expat maintainers",
    ),
    "HACL*, in CPython": (
        "MIT",
        "2016-2022 INRIA, CMU and Microsoft Corporation",
        "2022-2023 HACL* Contributors",
    ),
    "libmpdec, in CPython": ("BSD-2-Clause", "2008-2020 Stefan Krah. All rights reserved."),
    "Rust's standard library": ("MIT OR Apache-2.0", "The Rust Project Contributors"),
}


def run(*command: str) -> str:
    return subprocess.check_output(command, cwd=REPOSITORY, text=True)


def crates(manifest: str, platform: str, *roots: str) -> Iterator[dict[str, Any]]:
    """Other people's crates that are linked into the packages below the directories `roots`."""
    flags = ["--locked", "--format-version=1", f"--filter-platform={platform}"]
    graph = json.loads(run("cargo", "metadata", f"--manifest-path={manifest}", *flags))
    packages = {package["id"]: package for package in graph["packages"]}
    edges = {node["id"]: node["deps"] for node in graph["resolve"]["nodes"]}
    prefixes = tuple(str(REPOSITORY / root) for root in roots)
    waiting = [id for id, it in packages.items() if it["manifest_path"].startswith(prefixes)]
    seen = set(waiting)
    while waiting:
        package = packages[waiting.pop()]
        if package["source"]:
            yield package
        for edge in edges[package["id"]]:
            if edge["pkg"] not in seen and any(use["kind"] is None for use in edge["dep_kinds"]):
                seen.add(edge["pkg"])
                waiting.append(edge["pkg"])


def notices_in(directory: Path) -> list[str]:
    return [
        path.read_text(errors="replace")
        for path in sorted(directory.rglob("*"))
        if NOTICE.match(path.name)
        and path.is_file()
        and path.suffix not in SOURCE_CODE
        and NOT_BUILT.isdisjoint(path.relative_to(directory).parts)
    ]


def standard_texts(expression: str, *holders: str) -> list[str]:
    """The texts of the licences in an SPDX expression, as far as Rust's toolchain has them.

    `holders` fill in the copyright line, in those that have one.
    """
    directory = Path(run("rustc", "--print=sysroot").strip(), "share/doc/rust/licenses")
    paths = [directory / f"{name}.txt" for name in re.findall(r"[\w.-]+", expression)]
    lines = "\n".join(f"Copyright (c) {holder}" for holder in holders)
    return [BLANK_COPYRIGHT.sub(lambda _: lines, it.read_text()) for it in paths if it.exists()]


def everything(sources: list[Path], wasi_sysroot: Path) -> Iterator[tuple[str, list[str]]]:
    for crate in [
        *crates("Cargo.toml", "host-tuple", "host/"),
        *crates("guests/Cargo.toml", "wasm32-wasip2", "guests/programs/", "guests/demo/"),
    ]:
        name = f"{crate['name']} {crate['version']} ({crate['license']})"
        if texts := notices_in(Path(crate["manifest_path"]).parent):
            yield name, texts
        else:
            authors = ", ".join(crate["authors"]) or f"the authors of {crate['name']}"
            yield f"{name}, by {authors}", standard_texts(crate["license"], authors)
    for source in sources:
        yield source.name.removesuffix(".dist-info"), notices_in(source)
    yield "CPython", [Path(sysconfig.get_path("stdlib"), "LICENSE.txt").read_text()]
    for name, (licence, *holders) in PREBUILT.items():
        yield name, standard_texts(licence, *holders)
    libc = standard_texts("Apache-2.0 LLVM-exception MIT", "the authors of wasi-libc")
    yield "wasi-libc", notices_in(wasi_sysroot) + libc


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wasi-sysroot", type=Path, required=True)
    parser.add_argument("sources", type=Path, nargs="+")
    options = parser.parse_args()
    holders: defaultdict[str, set[str]] = defaultdict(set)
    for name, texts in everything(options.sources, options.wasi_sysroot):
        if not texts:
            raise SystemExit(f"{name} has no licence text")
        for text in texts:
            holders[text.strip()].add(name)
    print(INTRODUCTION)
    for text, names in sorted(holders.items(), key=lambda entry: sorted(entry[1])):
        print("=" * 100, *sorted(names), "-" * 100, text, "", sep="\n")


if __name__ == "__main__":
    main()
