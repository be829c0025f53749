//! `cohab new`. The agents that it writes are the repository's examples.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ValueEnum, ValueHint};
use include_dir::{Dir, include_dir};

use crate::scaffold::{create_empty, write, write_tree};
use crate::terminal;

macro_rules! repository {
    ($path:literal) => {
        include_str!(concat!("../../../../", $path))
    };
}

/// Each file's path in the project, and its text.
type Files = &'static [(&'static str, &'static str)];

const TEAM: (&str, &str) = ("team.toml", include_str!("starters/team.toml"));
const CONTRACT: &str = repository!("wit/sandbox.wit");
const WASI_IO: &str = repository!("wit/deps/io.wit");

const RUST: Files = &[
    TEAM,
    (".gitignore", "/agent.wasm\n/target\n"),
    ("Makefile", include_str!("starters/rust.mk")),
    ("Cargo.toml", include_str!("starters/rust.toml")),
    ("src/lib.rs", repository!("guests/examples/rust/src/lib.rs")),
    (
        "vendor/cohab-guest/Cargo.toml",
        include_str!("starters/rust-sdk.toml"),
    ),
    ("wit/sandbox.wit", CONTRACT),
    ("wit/deps/io.wit", WASI_IO),
];
static RUST_SDK: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guests/sdk/src");

const PYTHON: Files = &[
    TEAM,
    (
        ".gitignore",
        "/.venv\n/agent.wasm\n/bindings\n__pycache__\n",
    ),
    ("Makefile", include_str!("starters/python.mk")),
    (
        "agent.py",
        repository!("guests/examples/python/note_taker.py"),
    ),
    ("wit/sandbox.wit", CONTRACT),
    ("wit/deps/io.wit", WASI_IO),
];

const JS: Files = &[
    TEAM,
    (
        ".gitignore",
        "/agent.wasm\n/node_modules\n/wit/deps/wasi-*\n",
    ),
    ("Makefile", include_str!("starters/js.mk")),
    ("agent.js", repository!("guests/examples/js/note-taker.js")),
    (
        "package.json",
        repository!("guests/examples/js/package.json"),
    ),
    (
        "package-lock.json",
        repository!("guests/examples/js/package-lock.json"),
    ),
    (
        "wit/agent.wit",
        repository!("guests/examples/js/note-taker.wit"),
    ),
    ("wit/deps/sandbox.wit", CONTRACT),
];

#[derive(Clone, Copy, ValueEnum)]
enum Language {
    Rust,
    Python,
    Js,
}

#[derive(clap::Args)]
pub struct Args {
    /// The agent's language
    language: Language,

    /// The directory to write, which must be new or empty
    #[arg(value_hint = ValueHint::DirPath)]
    name: PathBuf,
}

pub fn run(
    Args {
        language,
        name: dir,
    }: Args,
) -> Result<u8> {
    let shown = dir.to_string_lossy();
    create_empty(&dir)?;
    let (files, source) = match language {
        Language::Rust => (RUST, "src/lib.rs"),
        Language::Python => (PYTHON, "agent.py"),
        Language::Js => (JS, "agent.js"),
    };
    for (path, text) in files {
        write(&dir.join(path), text.as_bytes())?;
    }
    if let Language::Rust = language {
        write_tree(&dir.join("vendor/cohab-guest/src"), &RUST_SDK)?;
    }
    terminal::print(terminal::printable(&format!(
        "The agent is {shown}/{source}. To build it and run its team:\n\n  \
         cd {} && make && cohab run team.toml",
        terminal::shell_word(&shown)
    )))?;
    Ok(0)
}
