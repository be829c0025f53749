//! `cp`, `install` and `unlink`. uutils' `cp` fails on WASI as soon as it has to keep a time.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use libc::{S_IFDIR, S_IFLNK};
use uucore::backup_control::{BackupMode, get_backup_path};
use uucore::display::Quotable;
use uucore::error::{FromIo, UResult};

use crate::cli::{Arguments, BUFFER, fail, report};
use crate::status::{Status, names_in, symlink};

#[derive(Default)]
pub struct Copier {
    pub recurses: bool,
    pub follows_links: bool,
    pub keeps_times: bool,
    pub existing: Existing,
    pub links: bool,
    pub is_verbose: bool,
}

/// What to do about a file that is in the way.
#[derive(Default, PartialEq)]
pub enum Existing {
    #[default]
    Overwrite,
    Keep,
    KeepUnlessOlder,
    BackUp(BackupMode),
}

enum Step {
    /// With the identities of the directories that it is in.
    Copy(PathBuf, PathBuf, Vec<(u64, u64)>),
    SetTimes(Status, PathBuf),
}

impl Copier {
    /// Reports each failure, and says whether there was none.
    pub fn copy(&self, from: &Path, to: &Path) -> bool {
        let (mut steps, mut is_complete) =
            (vec![Step::Copy(from.into(), to.into(), Vec::new())], true);
        while let Some(step) = steps.pop() {
            let result = match step {
                Step::Copy(from, to, above) => self.copy_one(&from, to, above, &mut steps),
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
        &self,
        from: &Path,
        to: PathBuf,
        mut above: Vec<(u64, u64)>,
        steps: &mut Vec<Step>,
    ) -> UResult<()> {
        let source = Status::of(from, self.follows_links)
            .map_err_context(|| format!("cannot stat {}", from.quote()))?;
        let mut old = Status::of(&to, !source.is(S_IFLNK)).ok();
        let (is_directory, shown) = (source.is(S_IFDIR), (from.quote(), to.quote()));
        match old {
            _ if is_directory && !self.recurses => {
                return fail(format!("-r not specified; omitting directory {}", shown.0));
            }
            _ if above.contains(&source.identity()) => {
                return fail(format!("cannot copy a directory, {}, into itself", shown.0));
            }
            Some(_) if !is_directory && self.existing == Existing::Keep => return Ok(()),
            Some(old) if old.identity() == source.identity() => {
                return fail(format!("{} and {} are the same file", shown.0, shown.1));
            }
            Some(old) if old.is(S_IFDIR) != is_directory => {
                return fail(format!(
                    "cannot overwrite {} with {}: only one is a directory",
                    shown.1, shown.0
                ));
            }
            Some(old)
                if !is_directory
                    && self.existing == Existing::KeepUnlessOlder
                    && old.modified() >= source.modified() =>
            {
                return Ok(());
            }
            _ => {}
        }
        if let Existing::BackUp(mode) = self.existing
            && old.take_if(|_| !is_directory).is_some()
            && let Some(backup) = get_backup_path(mode, &to, "~")
        {
            fs::rename(&to, backup).map_err_context(|| format!("cannot back up {}", shown.1))?;
        }
        if self.is_verbose && !(is_directory && old.is_some()) {
            println!("{} -> {}", shown.0, shown.1);
        }
        let made = match old {
            Some(_) if is_directory => Ok(()),
            None if is_directory => fs::create_dir(&to),
            _ if source.is(S_IFLNK) => old
                .map_or(Ok(()), |_| fs::remove_file(&to))
                .and_then(|()| symlink(&fs::read_link(from)?, &to)),
            _ if self.links => fs::hard_link(from, &to),
            _ => File::open(from)
                .and_then(|file| {
                    io::copy(
                        &mut BufReader::with_capacity(BUFFER, file),
                        &mut File::create(&to)?,
                    )
                })
                .map(drop),
        };
        made.map_err_context(|| format!("cannot create {}", shown.1))?;
        if self.keeps_times {
            steps.push(Step::SetTimes(source, to.clone()));
        }
        if is_directory {
            above.extend([source.identity(), Status::of(&to, true)?.identity()]);
            let names = names_in(from).map_err_context(|| format!("cannot access {}", shown.0))?;
            steps.extend(
                names
                    .iter()
                    .rev()
                    .map(|name| Step::Copy(from.join(name), to.join(name), above.clone())),
            );
        }
        Ok(())
    }
}

/// Each source with its destination.
fn pairs(arguments: &Arguments, keeps_parents: bool) -> UResult<Vec<(&Path, PathBuf)>> {
    let mut sources = arguments.operands();
    let directory = arguments.value("target-directory");
    let Some(target) = directory
        .or_else(|| sources.pop())
        .filter(|_| !sources.is_empty())
        .map(Path::new)
    else {
        return fail("missing file operand");
    };
    if arguments.has("no-target-directory") || !target.is_dir() {
        return match sources[..] {
            [source] if directory.is_none() && !keeps_parents => {
                Ok(vec![(Path::new(source), target.into())])
            }
            _ => fail(format!("target {} is not a directory", target.quote())),
        };
    }
    let destination = |source: &str| match source.trim_end_matches('/').rsplit('/').next() {
        _ if keeps_parents => target.join(source.trim_start_matches('/')),
        Some("..") | None => target.join("."),
        Some(name) => target.join(name),
    };
    Ok(sources
        .into_iter()
        .map(|source| (Path::new(source), destination(source)))
        .collect())
}

fn make_directory(path: &Path) -> UResult<()> {
    fs::create_dir_all(path).map_err_context(|| format!("cannot create directory {}", path.quote()))
}

pub fn cp() -> UResult<()> {
    let arguments = Arguments::parse(
        &[
            "a,archive",
            "rR,recursive",
            "p,preserve?",
            "b,backup?",
            "f,force",
            "n,no-clobber",
            "u,update",
            "v,verbose",
            "l,link",
            "L,dereference",
            "Pd,no-dereference",
            "t,target-directory=",
            "T,no-target-directory",
            "parents",
        ],
        1,
    );
    let recurses = arguments.has("recursive") || arguments.has("archive");
    let copier = Copier {
        recurses,
        follows_links: arguments.has("dereference")
            || !(recurses || arguments.has("no-dereference")),
        keeps_times: arguments.value("preserve").is_some() || arguments.has("archive"),
        existing: match (arguments.has("no-clobber"), arguments.has("update")) {
            (true, _) => Existing::Keep,
            (_, true) => Existing::KeepUnlessOlder,
            _ => match arguments.value("backup") {
                None => Existing::Overwrite,
                Some("" | "existing") => Existing::BackUp(BackupMode::Existing),
                Some("numbered" | "t") => Existing::BackUp(BackupMode::Numbered),
                Some("simple") => Existing::BackUp(BackupMode::Simple),
                Some(other) => return fail(format!("--backup={other}: unknown or unsupported")),
            },
        },
        links: arguments.has("link"),
        is_verbose: arguments.has("verbose"),
    };
    for (from, to) in pairs(&arguments, arguments.has("parents"))? {
        if let Some(parent) = to
            .parent()
            .filter(|_| arguments.has("parents") && from.exists())
        {
            make_directory(parent)?;
        }
        copier.copy(from, &to);
    }
    Ok(())
}

pub fn unlink() -> UResult<()> {
    match Arguments::parse(&[], 1).operands()[..] {
        [path] => {
            fs::remove_file(path).map_err_context(|| format!("cannot unlink {}", path.quote()))
        }
        _ => fail("usage: unlink FILE"),
    }
}

pub fn install() -> UResult<()> {
    let arguments = Arguments::parse(
        &[
            "d,directory",
            "D,leading",
            "m,mode=",
            "p,preserve-timestamps",
            "v,verbose",
            "t,target-directory=",
            "T,no-target-directory",
        ],
        1,
    );
    if let Some(mode) = arguments
        .value("mode")
        .filter(|mode| !mode.ends_with("755") && !mode.ends_with("644"))
    {
        uucore::show_warning!("{mode} is not stored: a sandbox's files have no permissions");
    }
    if arguments.has("directory") {
        return arguments
            .operands()
            .into_iter()
            .map(Path::new)
            .try_for_each(make_directory);
    }
    if arguments.has("leading") {
        let parent = || Path::new(arguments.operands().pop()?).parent();
        arguments
            .value("target-directory")
            .map(Path::new)
            .or_else(parent)
            .map(make_directory)
            .transpose()?;
    }
    let (keeps_times, is_verbose) = (
        arguments.has("preserve-timestamps"),
        arguments.has("verbose"),
    );
    let copier = Copier {
        follows_links: true,
        keeps_times,
        is_verbose,
        ..Copier::default()
    };
    for (from, to) in pairs(&arguments, false)? {
        copier.copy(from, &to);
    }
    Ok(())
}
