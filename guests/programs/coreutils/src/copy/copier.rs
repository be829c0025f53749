//! Copies one file or tree.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use cohab_guest::modes;
use libc::{S_IFDIR, S_IFLNK, S_IFREG};
use uucore::backup_control::{BackupMode, get_backup_path};
use uucore::display::Quotable;
use uucore::error::{FromIo, UResult, strip_errno};

use crate::cli::{BUFFER, fail, report, stdin};
use crate::modes::{SET_ID, create_with};
use crate::status::{Identity, Status, names_in, symlink};

#[derive(Default)]
pub struct Copier {
    pub recurses: bool,
    pub follows: Follows,
    pub kept: Kept,
    pub new_mode: NewMode,
    pub method: Method,
    pub existing: Existing,
    pub only_if_newer: bool,
    pub removal: Removal,
    /// With the suffix.
    pub backup: Option<(BackupMode, String)>,
    pub is_verbose: bool,
    /// Where each file that may come up again was copied to.
    pub copies: HashMap<Identity, PathBuf>,
}

/// Which symbolic links are followed.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Follows {
    #[default]
    None,
    Operands,
    All,
}

/// The attributes that a copy takes from its original, even if the destination existed.
#[derive(Clone, Copy, Default)]
pub struct Kept {
    pub mode: bool,
    pub times: bool,
    pub hard_links: bool,
}

impl Kept {
    pub const ALL: Self = Self {
        mode: true,
        times: true,
        hard_links: true,
    };
}

/// The mode of a new copy, unless the original's is kept.
#[derive(Clone, Copy, Default)]
pub enum NewMode {
    #[default]
    OriginalLessUmask,
    /// That of any new file or directory.
    Plain,
    Exactly(u32),
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Method {
    #[default]
    Contents,
    HardLink,
    SymbolicLink,
}

/// What to do about a file that is in the way.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Existing {
    #[default]
    Overwrite,
    Keep,
    Ask,
}

/// When a file that is in the way is removed, rather than written to.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Removal {
    #[default]
    Never,
    IfNeeded,
    Always,
}

enum Step {
    /// With the identities of the directories that it is in.
    Copy(PathBuf, PathBuf, Vec<Identity>),
    SetTimes(Status, PathBuf),
}

impl Copier {
    /// Reports each failure, and says whether there was none.
    pub fn copy(&mut self, from: &Path, to: &Path) -> bool {
        let (mut steps, mut is_complete) =
            (vec![Step::Copy(from.into(), to.into(), Vec::new())], true);
        while let Some(step) = steps.pop() {
            let result = match step {
                Step::Copy(from, to, above) => self.copy_one(&from, &to, above, &mut steps),
                Step::SetTimes(source, path) => source
                    .copy_times_to(&path)
                    .map_err_context(|| format!("preserving times for {}", path.quote())),
            };
            is_complete &= result.is_ok();
            report(result);
        }
        is_complete
    }

    fn copy_one(
        &mut self,
        from: &Path,
        to: &Path,
        mut above: Vec<Identity>,
        steps: &mut Vec<Step>,
    ) -> UResult<()> {
        let follows =
            self.follows == Follows::All || (self.follows == Follows::Operands && above.is_empty());
        let source = Status::of(from, follows)
            .map_err_context(|| format!("cannot stat {}", from.quote()))?;
        let (is_directory, shown) = (source.is(S_IFDIR), (from.quote(), to.quote()));
        let replaces_links = source.is(S_IFLNK)
            || self.method != Method::Contents
            || self.removal == Removal::Always
            || self.backup.is_some();
        let old = Status::of(to, is_directory || !replaces_links).ok();
        match old {
            _ if is_directory && !self.recurses => {
                return fail(format!("-r not specified; omitting directory {}", shown.0));
            }
            _ if above.contains(&source.identity()) => {
                return fail(format!("cannot copy a directory, {}, into itself", shown.0));
            }
            Some(_) if !is_directory && self.existing == Existing::Keep => return Ok(()),
            Some(old) if old.identity() == source.identity() => {
                return match self.method {
                    Method::HardLink if !is_directory => Ok(()),
                    _ => fail(format!("{} and {} are the same file", shown.0, shown.1)),
                };
            }
            // Replacing the link that the original is read through, or its target, would lose it.
            Some(old) if !is_directory && is_same_by_link(from, &source, &old) => {
                return fail(format!("{} and {} are the same file", shown.0, shown.1));
            }
            Some(old) if old.is(S_IFDIR) != is_directory => {
                return fail(format!(
                    "cannot overwrite {} with {}: only one is a directory",
                    shown.1, shown.0
                ));
            }
            _ => {}
        }
        if self.kept.times && self.method != Method::SymbolicLink {
            steps.push(Step::SetTimes(source, to.into()));
        }
        let copied = match is_directory {
            true => self.make_directory(from, to, old.is_some()).map(|()| true),
            false => self.copy_file((from, &source), (to, old)),
        };
        if !matches!(copied, Ok(true)) {
            steps.pop_if(|step| matches!(step, Step::SetTimes(_, path) if path == to));
        }
        if copied? && is_directory {
            above.extend([source.identity(), Status::of(to, true)?.identity()]);
            let names = names_in(from).map_err_context(|| format!("cannot access {}", shown.0))?;
            let step = |name| Step::Copy(from.join(name), to.join(name), above.clone());
            steps.extend(names.iter().rev().map(step));
        }
        Ok(())
    }

    fn mode_for(&self, from: &Path, is_directory: bool) -> io::Result<u32> {
        let plain = if is_directory { 0o777 } else { 0o666 };
        let copied = if is_directory { 0o1777 } else { 0o777 };
        Ok(match self.new_mode {
            _ if self.kept.mode => modes::get(from)? & !SET_ID,
            NewMode::OriginalLessUmask => modes::get(from)? & copied & !modes::umask(),
            NewMode::Plain => plain & !modes::umask(),
            NewMode::Exactly(mode) => mode,
        })
    }

    /// Modes do not restrict a guest, so a directory can get its final mode before it is filled.
    pub fn make_directory(&self, from: &Path, to: &Path, exists: bool) -> UResult<()> {
        let made = self.mode_for(from, true).and_then(|mode| match exists {
            true if self.kept.mode => modes::set(to, mode),
            true => Ok(()),
            false => create_with(mode, to, true, || fs::create_dir(to)),
        });
        made.map_err_context(|| format!("cannot create directory {}", to.quote()))?;
        if self.is_verbose && !exists {
            println!("{} -> {}", from.quote(), to.quote());
        }
        Ok(())
    }

    /// Copies anything but a directory, and says whether it did.
    fn copy_file(
        &mut self,
        (from, source): (&Path, &Status),
        (to, mut old): (&Path, Option<Status>),
    ) -> UResult<bool> {
        let may_recur =
            self.kept.hard_links && (source.0.st_nlink > 1 || self.follows != Follows::None);
        let twin = self.copies.get(&source.identity()).cloned();
        if let Some(old) = old {
            if self.only_if_newer && old.modified() >= source.modified() {
                return Ok(false);
            }
            if self.existing == Existing::Ask && !is_confirmed(to)? {
                return Ok(false);
            }
        }
        if twin.as_deref() == Some(to) {
            return Ok(false);
        }
        let mut note = String::new();
        if let Some((mode, suffix)) = &self.backup
            && old.is_some()
            && let Some(backup) = get_backup_path(*mode, to, suffix)
        {
            if Status::of(&backup, false).is_ok_and(|it| it.identity() == source.identity()) {
                return fail(format!(
                    "backing up {} might destroy source; {} not copied",
                    to.quote(),
                    from.quote()
                ));
            }
            fs::rename(to, &backup).map_err_context(|| format!("cannot back up {}", to.quote()))?;
            (old, note) = (None, format!(" (backup: {})", backup.quote()));
        }
        let is_in_the_way = |old: &mut Status| match self.method {
            _ if self.removal == Removal::Always || twin.is_some() => true,
            Method::Contents => source.is(S_IFLNK) || (self.kept.hard_links && old.0.st_nlink > 1),
            _ => self.removal == Removal::IfNeeded,
        };
        if old.take_if(is_in_the_way).is_some() {
            fs::remove_file(to).map_err_context(|| format!("cannot remove {}", to.quote()))?;
            if self.is_verbose && self.removal == Removal::Always {
                println!("removed {}", to.quote());
            }
        }
        if self.is_verbose {
            println!("{} -> {}{note}", from.quote(), to.quote());
        }
        let linked = match (self.method, twin) {
            (_, Some(twin)) => fs::hard_link(twin, to),
            (Method::SymbolicLink, _) if from.is_relative() && !is_here(to) => {
                return fail(format!(
                    "{}: can make relative symbolic links only in current directory",
                    to.display()
                ));
            }
            (Method::SymbolicLink, _) => symlink(from, to),
            (Method::HardLink, _) if source.is(S_IFLNK) => fs::hard_link(from, to),
            (Method::HardLink, _) => {
                fs::canonicalize(from).and_then(|from| fs::hard_link(from, to))
            }
            _ if source.is(S_IFLNK) => fs::read_link(from).and_then(|target| symlink(&target, to)),
            _ => Ok(self.copy_contents(from, to, old)?),
        };
        linked.or_else(|error| {
            fail(format!(
                "cannot create link {}: {}",
                to.quote(),
                strip_errno(&error)
            ))
        })?;
        if may_recur && self.method == Method::Contents {
            self.copies
                .entry(source.identity())
                .or_insert_with(|| to.into());
        }
        Ok(true)
    }

    fn copy_contents(&self, from: &Path, to: &Path, old: Option<Status>) -> UResult<()> {
        let cannot_read = || format!("cannot open {} for reading", from.quote());
        let original = File::open(from).map_err_context(cannot_read)?;
        let mode = self.mode_for(from, false).map_err_context(cannot_read)?;
        let create = || create_with(mode, to, false, || File::create_new(to));
        let overwrite = || {
            let file = File::create(to)?;
            if self.kept.mode && old.is_some_and(|old| old.is(S_IFREG)) {
                modes::set(to, mode)?;
            }
            Ok(file)
        };
        let opened = match old.map_or_else(create, |_| overwrite()) {
            Err(_) if old.is_none() && to.is_symlink() && to.try_exists().is_ok() => {
                return fail(format!(
                    "not writing through dangling symlink {}",
                    to.quote()
                ));
            }
            Err(_) if self.removal == Removal::IfNeeded && fs::remove_file(to).is_ok() => create(),
            opened => opened,
        };
        let mut copy =
            opened.map_err_context(|| format!("cannot create regular file {}", to.quote()))?;
        io::copy(&mut BufReader::with_capacity(BUFFER, original), &mut copy)
            .map_err_context(|| format!("error copying {} to {}", from.quote(), to.quote()))?;
        Ok(())
    }
}

fn is_same_by_link(from: &Path, source: &Status, old: &Status) -> bool {
    let other = Status::of(from, source.is(S_IFLNK));
    other.is_ok_and(|other| other.identity() == old.identity())
}

fn is_here(path: &Path) -> bool {
    let identity = |path: &Path| Status::of(path, true).ok().map(|it| it.identity());
    let parent = path.parent().filter(|it| !it.as_os_str().is_empty());
    parent.is_none_or(|parent| identity(parent) == identity(Path::new(".")))
}

fn is_confirmed(path: &Path) -> io::Result<bool> {
    eprint!("{}: overwrite {}? ", uucore::util_name(), path.quote());
    let mut answer = Vec::new();
    // A byte at a time, since the next answer may come through the same pipe.
    stdin(1).read_until(b'\n', &mut answer)?;
    Ok(matches!(answer.first(), Some(b'y' | b'Y')))
}
