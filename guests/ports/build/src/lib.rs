//! What the build scripts of the ported programs share.
//!
//! A port is another project's program, whose source `make` fetches. Its build script copies that
//! source, changes the few places that need what WASI lacks, and compiles it.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

#[path = "../../../libc-fixes/link.rs"]
mod libc_fixes;

/// A copy of a program's source, in `$OUT_DIR/source`. Each method panics if it fails.
pub struct Source(PathBuf);

impl Source {
    /// Copies `part` of the directory that `variable` names.
    pub fn copy(variable: &str, part: &str) -> Self {
        libc_fixes::main();
        println!("cargo::rerun-if-changed=build.rs");
        let copy = Path::new(&env::var_os("OUT_DIR").expect("cargo sets this")).join("source");
        if copy.exists() {
            fs::remove_dir_all(&copy).expect("the last build's source cannot be removed");
        }
        let original = directory(variable).join(part);
        copy_tree(&original, &copy)
            .unwrap_or_else(|error| panic!("{}: {error}", original.display()));
        Self(copy)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap_or_else(|error| panic!("{name}: {error}"));
    }

    /// Replaces `old`, which must occur exactly once, so that a new version cannot drop a change.
    pub fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        let count = text.matches(old).count();
        assert!(count == 1, "{name} has `{old}` {count} times, not once");
        self.write(name, &text.replace(old, new));
    }

    /// The C files in `directory`, less those whose names hold one of `unwanted`.
    pub fn c_files(&self, directory: &str, unwanted: &[&str]) -> Vec<PathBuf> {
        let names = fs::read_dir(self.path(directory))
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = names.unwrap_or_else(|error| panic!("{directory}: {error}"));
        names.sort();
        let is_wanted =
            |name: &str| name.ends_with(".c") && !unwanted.iter().any(|part| name.contains(part));
        names
            .iter()
            .filter(|name| name.to_str().is_some_and(is_wanted))
            .map(|name| self.path(directory).join(name))
            .collect()
    }
}

/// A compiler whose program `ports_runtime::run` can start. Each file begins with `port.h`.
pub fn c_compiler() -> cc::Build {
    let header = concat!(env!("CARGO_MANIFEST_DIR"), "/../runtime/port.h");
    println!("cargo::rerun-if-changed={header}");
    let mut build = cc::Build::new();
    build
        .opt_level(2)
        .flags(["-Wno-everything", "-Werror=implicit-function-declaration"])
        .flags(["-msign-ext", "-mnontrapping-fptoint"])
        .flags(["-include", header]);
    build
}

/// Compiles the program, and links it with a stack of `stack_mib` MiB.
pub fn link(build: &cc::Build, stack_mib: u32) {
    // Clippy links nothing.
    if cfg!(clippy) {
        return;
    }
    build.compile("program");
    let libraries = directory("WASI_SYSROOT").join("lib/wasm32-wasip2");
    for part in ["signal", "getpid", "process-clocks"] {
        let library = libraries.join(format!("libwasi-emulated-{part}.a"));
        println!("cargo::rustc-link-arg={}", library.display());
    }
    println!("cargo::rustc-link-arg=--wrap=_Exit");
    println!("cargo::rustc-link-arg=-zstack-size={}", stack_mib << 20);
}

fn directory(variable: &str) -> PathBuf {
    println!("cargo::rerun-if-env-changed={variable}");
    env::var_os(variable)
        .unwrap_or_else(|| panic!("${variable} is not set: build this with `make ports`"))
        .into()
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            copy_tree(&entry.path(), &target)?;
        } else {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
