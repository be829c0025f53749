"""Copies the git2 and libgit2-sys crates into a directory, and makes them build for WASI.

Cargo takes the copies through its `paths` setting, so the lock file still names the releases.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

BUILD = """
    println!("cargo:rerun-if-changed=wasi");
    cfg.opt_level(2).define("NO_MMAP", None);
    cfg.include("wasi").flag("-includewasi/libgit2_wasi.h");
    // size_t and unsigned int are alike here, but are not the same type.
    cfg.flag("-Wno-incompatible-pointer-types");
    cfg.compile("git2");
"""

# For each file, the text to find and what to put in its place.
EDITS = {
    "git2/src/util.rs": [
        # The crate converts paths for Unix and Windows alone. On WASI, an OsStr is any bytes.
        ("    use std::str;\n", ""),
        ("str::from_utf8(b).unwrap()", "unsafe { OsStr::from_encoded_bytes_unchecked(b) }"),
        ("#[cfg(windows)]\npub fn bytes2path", "#[cfg(not(unix))]\npub fn bytes2path"),
        ("#[cfg(windows)]\n    fn into_c_string", "#[cfg(not(unix))]\n    fn into_c_string"),
    ],
    "libgit2-sys/build.rs": [
        ('cfg.compile("git2");', BUILD),
        # WASI has no threads, processes or mapped files.
        ("#define GIT_THREADS 1", ""),
        ("#define GIT_THREADS_PTHREADS 1", ""),
        (
            'add_c_files(&mut cfg, "libgit2/src/util/unix");',
            'cfg.file("libgit2/src/util/unix/realpath.c");',
        ),
        # The host speaks HTTP, and libc has regular expressions.
        ("#define GIT_HTTP 1", ""),
        ('add_c_files(&mut cfg, "libgit2/deps/llhttp");', ""),
        ('"GIT_REGEX_BUILTIN"', '"GIT_REGEX_REGCOMP"'),
        ("add_pcre2_files(&mut cfg);", "let _ = add_pcre2_files;"),
    ],
    # A rename by way of a hard link would be logged as a creation and a deletion.
    "libgit2-sys/libgit2/src/util/posix.c": [("!link(from, to)", "0")],
    "libgit2-sys/libgit2/src/libgit2/ignore.c": [
        # A rule such as `!keep.log` would be dropped unless it undid one in the same file.
        ("error = does_negate_rule(&valid_rule, &attrs->rules, match);", "(void)does_negate_rule;"),
    ],
    # WASI shows no inode numbers or owners, so an index that native git wrote would seem stale.
    "libgit2-sys/libgit2/src/libgit2/diff_generate.c": [
        (f"oitem->{field} != nitem->{field} ||", "") for field in ("ino", "uid", "gid")
    ],
}


def sources() -> dict[str, Path]:
    """Where cargo has unpacked each package."""
    command = ["cargo", "metadata", "--locked", "--format-version=1"]
    command += ["--filter-platform=wasm32-wasip2", f"--manifest-path={HERE.parent}/Cargo.toml"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    return {package["name"]: Path(package["manifest_path"]).parent for package in packages}


def patched_files() -> dict[str, bytes]:
    found = sources()
    roots = {"git2": found["git2"], "libgit2-sys": found["libgit2-sys"]}
    roots["libgit2-sys/wasi"] = HERE / "include"
    files = {
        f"{name}/{path.relative_to(root)}": path.read_bytes()
        for name, root in roots.items()
        for path in root.rglob("*")
        if path.is_file()
    }
    for name, edits in EDITS.items():
        for old, new in edits:
            if files[name].count(old.encode()) != 1:
                sys.exit(f"{name}: expected to find this exactly once: {old}")
            files[name] = files[name].replace(old.encode(), new.encode())
    return files


def main() -> None:
    output = Path(sys.argv[1])
    files = patched_files()
    for name in ("git2", "libgit2-sys"):
        wanted = {
            output / path: data for path, data in files.items() if path.startswith(f"{name}/")
        }
        present = {path: path.read_bytes() for path in (output / name).rglob("*") if path.is_file()}
        # Cargo rebuilds a crate whose files are new, so an unchanged one is left alone.
        if present != wanted:
            shutil.rmtree(output / name, ignore_errors=True)
            for path, data in wanted.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
    (output / "config.toml").write_text(f"paths = [{json.dumps(str(output.resolve()))}]\n")


if __name__ == "__main__":
    main()
