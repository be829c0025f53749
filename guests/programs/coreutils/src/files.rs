//! `mkdir` and `sync`.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use cohab_guest::modes::umask;
use uucore::error::{FromIo, UResult, strip_errno};

use crate::cli::{Arguments, fail, report};
use crate::modes::{changed, create_with, warn_of_set_id};

pub struct DirectoryMaker {
    pub mode: u32,
    /// None if missing parents are an error, as is a directory that exists.
    pub parents_mode: Option<u32>,
    /// What is printed before the name of each directory that is made.
    pub announcement: Option<&'static str>,
}

impl DirectoryMaker {
    pub fn make(&self, path: &str) -> UResult<()> {
        if let Some(mode) = self.parents_mode {
            let slashes = path.trim_end_matches('/').match_indices('/');
            for (at, _) in slashes.filter(|&(at, _)| at > 0) {
                self.make_one(&path[..at], mode, true)?;
            }
        }
        self.make_one(path, self.mode, false)
    }

    fn make_one(&self, name: &str, mode: u32, is_parent: bool) -> UResult<()> {
        let path = Path::new(name);
        match create_with(mode, path, true, || fs::create_dir(path)) {
            Ok(()) => {
                warn_of_set_id(path, mode);
                if let Some(announcement) = self.announcement {
                    println!("{announcement} '{name}'");
                }
                Ok(())
            }
            Err(_) if self.parents_mode.is_some() && path.is_dir() => Ok(()),
            Err(error) => {
                let cause = match error.kind() {
                    io::ErrorKind::AlreadyExists if is_parent => "Not a directory".into(),
                    _ => strip_errno(&error),
                };
                fail(format!("cannot create directory '{name}': {cause}"))
            }
        }
    }
}

/// On WASI the one in uutils 0.12 ignores `-m`. It also words its commonest failure, `File exists`,
/// otherwise than GNU's.
pub fn mkdir() -> UResult<()> {
    let arguments = Arguments::parse(&["p,parents", "v,verbose", "m,mode="], 1);
    if arguments.operands().is_empty() {
        return fail("missing operand");
    }
    let default = 0o777 & !umask();
    let maker = DirectoryMaker {
        mode: match arguments.value("mode") {
            Some(change) => changed(0o777, change, true, umask())?,
            None => default,
        },
        parents_mode: arguments.has("parents").then_some(default | 0o300),
        announcement: arguments
            .has("verbose")
            .then_some("mkdir: created directory"),
    };
    for path in arguments.operands() {
        report(maker.make(path));
    }
    Ok(())
}

/// WASI can flush a file, but not a file system. Other guests see each write at once anyway.
pub fn sync() -> UResult<()> {
    for path in Arguments::parse(&["d,data"], 1).operands() {
        let synced = File::open(path).and_then(|file| file.sync_all());
        report(synced.map_err_context(|| format!("error syncing '{path}'")));
    }
    Ok(())
}
