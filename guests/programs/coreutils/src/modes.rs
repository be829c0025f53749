//! `chmod`, and modes for the commands that create files. uutils' `chmod` builds only for Unix.

use std::io;
use std::path::{Path, PathBuf};

use cohab_guest::modes;
use libc::{S_IFDIR, S_IFLNK};
use uucore::display::Quotable;
use uucore::error::{FromIo, UResult, set_exit_code};

use crate::cli::{Arguments, fail, report};
use crate::status::{Status, names_in, permission_letters};

pub const SET_ID: u32 = 0o6000;

/// What `change`, such as `640` or `u+x,go-w`, makes of `mode`.
pub fn changed(mode: u32, change: &str, is_directory: bool, umask: u32) -> UResult<u32> {
    let is_clause = |text: &str| !text.is_empty() && !text.contains(char::is_whitespace);
    match uucore::mode::parse_chmod(mode, change, is_directory, umask) {
        Ok(mode) if change.split(',').all(is_clause) => Ok(mode),
        _ => fail(format!("invalid mode: {}", change.quote())),
    }
}

pub fn warn_of_set_id(path: &Path, bits: u32) {
    if bits & SET_ID != 0 {
        uucore::show_warning!("{}: a sandbox stores no set-id bits", path.quote());
    }
}

/// Runs `create`, which makes `path`, so that it has `mode` and at no time more than that.
pub fn create_with<T>(
    mode: u32,
    path: &Path,
    is_directory: bool,
    create: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let umask = modes::umask();
    modes::set_umask(!mode);
    let created = create();
    modes::set_umask(umask);
    let given = if is_directory { 0o777 } else { 0o666 };
    if created.is_ok() && mode & !given != 0 {
        modes::set(path, mode)?;
    }
    created
}

enum Change<'a> {
    Text(&'a str),
    /// A mode written like an option, as in `chmod -w`, where the umask's effect may surprise.
    Dashed(String),
    Copied(u32),
}

struct Chmod<'a> {
    change: Change<'a>,
    umask: u32,
    arguments: &'a Arguments,
}

impl Chmod<'_> {
    fn new_mode(&self, old: u32, is_directory: bool, umask: u32) -> UResult<u32> {
        match &self.change {
            Change::Text(text) => changed(old, text, is_directory, umask),
            Change::Dashed(text) => changed(old, text, is_directory, umask),
            Change::Copied(mode) => Ok(*mode),
        }
    }

    fn apply(&self, path: &Path, is_operand: bool, pending: &mut Vec<PathBuf>) -> UResult<()> {
        let (name, is_verbose) = (path.quote(), self.arguments.has("verbose"));
        let cannot_access = || format!("cannot access {name}");
        let status = Status::of(path, is_operand).map_err_context(cannot_access)?;
        if status.is(S_IFLNK) {
            if is_verbose {
                println!("neither symbolic link {name} nor referent has been changed");
            }
            return Ok(());
        }
        let is_directory = status.is(S_IFDIR);
        if is_directory && self.arguments.has("recursive") {
            if self
                .arguments
                .last_of(&["preserve-root", "no-preserve-root"])
                == Some("preserve-root")
                && status.identity() == Status::of(Path::new("/"), true)?.identity()
            {
                return fail(format!("it is dangerous to operate recursively on {name}"));
            }
            let names =
                names_in(path).map_err_context(|| format!("cannot read directory {name}"))?;
            pending.extend(names.iter().rev().map(|name| path.join(name)));
        }
        let old = modes::get(path).map_err_context(cannot_access)?;
        let wanted = self.new_mode(old, is_directory, self.umask)?;
        modes::set(path, wanted).map_err_context(|| format!("changing permissions of {name}"))?;
        let new = match (old | wanted) & SET_ID {
            0 => wanted,
            _ => modes::get(path).map_err_context(cannot_access)?,
        };
        warn_of_set_id(path, wanted & !new);
        let shown = |mode| format!("{mode:04o} ({})", permission_letters(mode));
        if new != old && (is_verbose || self.arguments.has("changes")) {
            println!(
                "mode of {name} changed from {} to {}",
                shown(old),
                shown(new)
            );
        } else if is_verbose {
            println!("mode of {name} retained as {}", shown(old));
        }
        match self.new_mode(old, is_directory, 0)? {
            naive if matches!(self.change, Change::Dashed(_)) && new & !naive != 0 => {
                let (new, naive) = (permission_letters(new), permission_letters(naive));
                fail(format!(
                    "{}: new permissions are {new}, not {naive}",
                    path.display()
                ))
            }
            _ => Ok(()),
        }
    }
}

pub fn chmod() -> UResult<()> {
    let (mut words, mut dashed): (Vec<String>, Vec<_>) = (Vec::new(), Vec::new());
    let mut has_ended = false;
    for word in std::env::args() {
        has_ended |= word == "--";
        let starts_a_mode = |c| "rwxXstugoa,+=01234567".contains(c);
        match word.strip_prefix('-') {
            Some(rest) if !has_ended && rest.starts_with(starts_a_mode) => dashed.push(word),
            _ => words.push(word),
        }
    }
    let options = [
        "R,recursive",
        "c,changes",
        "f,silent",
        "quiet",
        "v,verbose",
        "reference=",
        "preserve-root",
        "no-preserve-root",
    ];
    let arguments = Arguments::parse_from(words, &options, 1);
    let mut paths = arguments.operands();
    let change = match arguments.value("reference") {
        Some(_) if !dashed.is_empty() => {
            return fail("cannot combine mode and --reference options");
        }
        Some(path) => Change::Copied(
            modes::get(path)
                .map_err_context(|| format!("failed to get attributes of {}", path.quote()))?,
        ),
        None if !dashed.is_empty() => Change::Dashed(dashed.join(",")),
        None if paths.is_empty() => return fail("missing operand"),
        None => Change::Text(paths.remove(0)),
    };
    if paths.is_empty() {
        return fail("missing operand");
    }
    let chmod = Chmod {
        change,
        umask: modes::umask(),
        arguments: &arguments,
    };
    chmod.new_mode(0, false, 0)?;
    let finish = |result: UResult<()>| match result {
        Err(_) if arguments.has("silent") || arguments.has("quiet") => set_exit_code(1),
        result => report(result),
    };
    let mut pending = Vec::new();
    for path in paths {
        finish(chmod.apply(Path::new(path), true, &mut pending));
        while let Some(path) = pending.pop() {
            finish(chmod.apply(&path, false, &mut pending));
        }
    }
    Ok(())
}
