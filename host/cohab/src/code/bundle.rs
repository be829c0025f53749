//! The programs that ship with cohab: `NAME.wasm`, and further names for it in `NAME.aliases`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs, io};

use super::shortage::io_shortage;
use crate::error::{Error, Result};

/// The names for which a failed lookup means a missing install, not a typing error.
const SHIPPED: [&str; 7] = ["sh", "bash", "python3", "python", "curl", "git", "llm"];

#[derive(Debug)]
pub(crate) struct Bundle {
    chosen_dir: Option<PathBuf>,
    index: OnceLock<BTreeMap<String, PathBuf>>,
}

impl Bundle {
    /// Reads nothing until a name is looked up.
    pub fn new(chosen_dir: Option<PathBuf>) -> Self {
        Self {
            chosen_dir,
            index: OnceLock::new(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.index().into_iter().flat_map(BTreeMap::keys)
    }

    pub fn find(&self, name: &str) -> Result<Option<&Path>> {
        Ok(self.index()?.get(name).map(PathBuf::as_path))
    }

    pub fn not_found(name: &str) -> Error {
        Error::NotFound(if SHIPPED.contains(&name) {
            format!(
                "the bundled program {name} is not installed; run `make install-programs` in \
                 cohab's source, or set COHAB_PROGRAMS_DIR to where the bundled programs are"
            )
        } else {
            format!("there is no program {name:?}; to run native programs, use an image")
        })
    }

    /// The programs by name. The index is built once, but tried again if the host was short of
    /// descriptors or memory.
    fn index(&self) -> Result<&BTreeMap<String, PathBuf>> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let mut index = BTreeMap::new();
        for dir in self.dirs().iter().rev() {
            index.extend(scan(dir)?);
        }
        Ok(self.index.get_or_init(|| index))
    }

    /// In order of precedence.
    fn dirs(&self) -> Vec<PathBuf> {
        let from_env = || env::var_os("COHAB_PROGRAMS_DIR").filter(|dir| !dir.is_empty());
        if let Some(dir) = self
            .chosen_dir
            .clone()
            .or_else(|| from_env().map(Into::into))
        {
            return vec![dir];
        }
        let beside_us = env::current_exe().map(|exe| exe.with_file_name("cohab-programs"));
        let installed = dirs::data_dir().map(|dir| dir.join("cohab/programs"));
        beside_us.into_iter().chain(installed).collect()
    }
}

/// The names and paths of the programs in `dir`. Aliases come first, so that a program's own name
/// overrides them.
fn scan(dir: &Path) -> Result<Vec<(String, PathBuf)>> {
    let (mut aliases, mut programs) = (Vec::new(), Vec::new());
    for entry in readable(fs::read_dir(dir))?.into_iter().flatten().flatten() {
        let path = entry.path();
        match entry
            .file_name()
            .to_str()
            .and_then(|name| name.rsplit_once('.'))
        {
            Some((name, "wasm")) => programs.push((name.to_owned(), path)),
            Some((_, "aliases")) => {
                let names = readable(fs::read_to_string(&path))?.unwrap_or_default();
                let program = path.with_extension("wasm");
                let names = names.split_whitespace();
                aliases.extend(names.map(|name| (name.to_owned(), program.clone())));
            }
            _ => {}
        }
    }
    aliases.append(&mut programs);
    Ok(aliases)
}

/// None for what is missing or unreadable, which is no error unless the host is at fault.
fn readable<T>(read: io::Result<T>) -> Result<Option<T>> {
    read.map(Some)
        .or_else(|cause| io_shortage(&cause, "list the bundled programs").map_or(Ok(None), Err))
}
