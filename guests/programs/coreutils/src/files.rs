//! `mkdir` and `sync`.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use uucore::error::{FromIo, UResult, strip_errno};

use crate::cli::{Arguments, fail, report};

/// The one in uutils words its commonest failure, `File exists`, otherwise than GNU's.
pub fn mkdir() -> UResult<()> {
    let arguments = Arguments::parse(&["p,parents", "v,verbose", "m,mode="], 1);
    if arguments.operands().is_empty() {
        return fail("missing operand");
    }
    if let Some(mode) = arguments.value("mode")
        && uucore::mode::parse_chmod(0o777, mode, true, 0o022).or_else(fail)? != 0o755
    {
        uucore::show_warning!("{mode} is not stored: a sandbox's files have no permissions");
    }
    let makes_parents = arguments.has("parents");
    let make = |path: &str, is_parent: bool| {
        let made = match path {
            "" => Err(io::Error::from_raw_os_error(libc::ENOENT)),
            _ => fs::create_dir(path),
        };
        match made {
            Ok(()) if arguments.has("verbose") => println!("mkdir: created directory '{path}'"),
            Ok(()) => {}
            Err(_) if makes_parents && !path.is_empty() && Path::new(path).is_dir() => {}
            Err(error) => {
                let cause = match error.kind() {
                    io::ErrorKind::AlreadyExists if is_parent => "Not a directory".into(),
                    _ => strip_errno(&error),
                };
                return fail(format!("cannot create directory '{path}': {cause}"));
            }
        }
        Ok(())
    };
    for path in arguments.operands() {
        let slashes = path.trim_end_matches('/').match_indices('/');
        let mut parents = slashes.filter(|&(at, _)| makes_parents && at > 0);
        let made = parents.try_for_each(|(at, _)| make(&path[..at], true));
        report(made.and_then(|()| make(path, false)));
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
