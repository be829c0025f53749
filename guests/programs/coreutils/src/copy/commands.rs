//! The command lines of `cp` and `install`.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use cohab_guest::modes;
use uucore::backup_control::BackupMode;
use uucore::display::Quotable;
use uucore::error::{FromIo, UResult};

use super::copier::{Copier, Existing, Follows, Kept, Method, NewMode, Removal};
use crate::cli::{Arguments, fail, report};
use crate::files::DirectoryMaker;
use crate::modes::{changed, warn_of_set_id};
use crate::status::Status;

const SHARED_OPTIONS: [&str; 6] = [
    "b,",
    "backup?",
    "S,suffix=",
    "t,target-directory=",
    "T,no-target-directory",
    "v,verbose",
];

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

fn backup(arguments: &Arguments) -> UResult<Option<(BackupMode, String)>> {
    let (control, suffix) = (arguments.value("backup"), arguments.value("suffix"));
    if !arguments.has("b") && control.or(suffix).is_none() {
        return Ok(None);
    }
    let or_variable = |value: Option<&str>, name| {
        let value = value.filter(|text| !text.is_empty()).map(String::from);
        value.or_else(|| std::env::var(name).ok().filter(|text| !text.is_empty()))
    };
    let mode = match or_variable(control, "VERSION_CONTROL").as_deref() {
        None | Some("existing" | "nil") => BackupMode::Existing,
        Some("numbered" | "t") => BackupMode::Numbered,
        Some("simple" | "never") => BackupMode::Simple,
        Some("none" | "off") => return Ok(None),
        Some(other) => return fail(format!("invalid argument '{other}' for '--backup'")),
    };
    let suffix = or_variable(suffix, "SIMPLE_BACKUP_SUFFIX");
    Ok(Some((mode, suffix.unwrap_or_else(|| "~".into()))))
}

/// Applies `-a`, `-d`, `-p`, `--preserve` and `--no-preserve`, in their order.
fn choose_attributes(arguments: &Arguments, copier: &mut Copier) -> UResult<()> {
    let options = ["archive", "d", "p", "preserve", "no-preserve"];
    for (option, value) in arguments.in_order(&options) {
        let list = match (option, value) {
            ("archive", _) => "all",
            ("d", _) => "links",
            ("p", _) | ("preserve", "") => "mode,timestamps",
            _ => value,
        };
        let keeps = option != "no-preserve";
        for attribute in list.split(',') {
            let is = |name| attribute == name || attribute == "all";
            if is("mode") {
                copier.kept.mode = keeps;
                copier.new_mode = NewMode::Plain;
            }
            if is("timestamps") {
                copier.kept.times = keeps;
            }
            if is("links") {
                copier.kept.hard_links = keeps;
            }
            match attribute {
                // A sandbox has one user.
                "all" | "mode" | "timestamps" | "links" | "ownership" => {}
                "context" | "xattr" if !keeps => {}
                "context" | "xattr" => {
                    return fail(format!("--preserve={attribute}: not supported"));
                }
                _ => return fail(format!("invalid argument '{attribute}' for '--{option}'")),
            }
        }
    }
    Ok(())
}

pub fn cp() -> UResult<()> {
    let options = [
        "a,archive",
        "rR,recursive",
        "p,",
        "preserve?",
        "no-preserve=",
        "f,force",
        "remove-destination",
        "i,interactive",
        "n,no-clobber",
        "u,update",
        "l,link",
        "s,symbolic-link",
        "d,",
        "H,",
        "L,dereference",
        "P,no-dereference",
        "parents",
        "reflink?",
    ];
    let arguments = Arguments::parse(&[&options[..], &SHARED_OPTIONS].concat(), 1);
    if !matches!(arguments.value("reflink"), None | Some("auto" | "never")) {
        return fail("--reflink: only auto and never are supported");
    }
    let recurses = arguments.has("recursive") || arguments.has("archive");
    let method = match (arguments.has("link"), arguments.has("symbolic-link")) {
        (true, true) => return fail("cannot make both hard and symbolic links"),
        (true, _) => Method::HardLink,
        (_, true) => Method::SymbolicLink,
        _ => Method::Contents,
    };
    let mut copier = Copier {
        recurses,
        follows: match arguments.last_of(&["archive", "d", "H", "dereference", "no-dereference"]) {
            Some("H") => Follows::Operands,
            Some("dereference") => Follows::All,
            None if !recurses || method == Method::HardLink => Follows::All,
            _ => Follows::None,
        },
        method,
        existing: match arguments.last_of(&["interactive", "no-clobber"]) {
            Some("interactive") => Existing::Ask,
            Some(_) => Existing::Keep,
            None => Existing::Overwrite,
        },
        only_if_newer: arguments.has("update"),
        removal: match (arguments.has("remove-destination"), arguments.has("force")) {
            (true, _) => Removal::Always,
            (_, true) => Removal::IfNeeded,
            _ => Removal::Never,
        },
        backup: backup(&arguments)?,
        is_verbose: arguments.has("verbose"),
        ..Copier::default()
    };
    if copier.backup.is_some() && copier.existing == Existing::Keep {
        return fail("options --backup and --no-clobber are mutually exclusive");
    }
    choose_attributes(&arguments, &mut copier)?;
    for (from, to) in pairs(&arguments, arguments.has("parents"))? {
        match arguments.has("parents") && Status::of(from, false).is_ok() {
            true => report(copy_with_parents(&mut copier, from, &to)),
            false => drop(copier.copy(from, &to)),
        }
    }
    Ok(())
}

/// `to` ends with all the names of `from`.
fn copy_with_parents(copier: &mut Copier, from: &Path, to: &Path) -> UResult<()> {
    let parents = from.ancestors().zip(to.ancestors()).skip(1);
    let parents: Vec<_> = parents
        .filter(|(from, _)| from.file_name().is_some())
        .collect();
    for (from, to) in parents.iter().rev() {
        copier.make_directory(from, to, to.is_dir())?;
    }
    copier.copy(from, to);
    for (from, to) in parents.iter().filter(|_| copier.kept.times) {
        Status::of(from, true)?.copy_times_to(to)?;
    }
    Ok(())
}

pub fn install() -> UResult<()> {
    let options = [
        "c,",
        "C,compare",
        "d,directory",
        "D,",
        "g,group=",
        "m,mode=",
        "o,owner=",
        "p,preserve-timestamps",
    ];
    let arguments = Arguments::parse(&[&options[..], &SHARED_OPTIONS].concat(), 1);
    for option in ["owner", "group"] {
        if !matches!(arguments.value(option), None | Some("root" | "0")) {
            return fail(format!("--{option}: a sandbox has only root"));
        }
    }
    let makes_directories = arguments.has("directory");
    let mode = changed(
        0,
        arguments.value("mode").unwrap_or("755"),
        makes_directories,
        0,
    )?;
    let maker = DirectoryMaker {
        mode: if makes_directories { mode } else { 0o755 },
        parents_mode: Some(0o755),
        announcement: arguments
            .has("verbose")
            .then_some("install: creating directory"),
    };
    if arguments.operands().is_empty() {
        return fail("missing file operand");
    }
    if makes_directories {
        for path in arguments.operands() {
            let set_mode = || modes::set(path, mode).map_err_context(|| path.quote().to_string());
            report(maker.make(path).and_then(|()| set_mode()));
        }
        return Ok(());
    }
    let parent = || Some(arguments.operands().pop()?.rsplit_once('/')?.0);
    if let Some(path) = arguments.value("target-directory").or_else(parent)
        && arguments.has("D")
        && !path.is_empty()
    {
        maker.make(path)?;
    }
    let mut copier = Copier {
        follows: Follows::All,
        kept: Kept {
            times: arguments.has("preserve-timestamps"),
            ..Kept::default()
        },
        new_mode: NewMode::Exactly(mode),
        removal: Removal::Always,
        backup: backup(&arguments)?,
        is_verbose: arguments.has("verbose"),
        ..Copier::default()
    };
    for (from, to) in pairs(&arguments, false)? {
        if from.is_dir() {
            report(fail(format!("omitting directory {}", from.quote())));
        } else if !(arguments.has("compare") && is_installed(from, &to, mode).unwrap_or(false))
            && copier.copy(from, &to)
        {
            warn_of_set_id(&to, mode);
        }
    }
    Ok(())
}

fn is_installed(from: &Path, to: &Path, mode: u32) -> io::Result<bool> {
    let (original, copy) = (fs::metadata(from)?, fs::symlink_metadata(to)?);
    let are_alike = original.is_file() && copy.is_file() && original.len() == copy.len();
    if !are_alike || modes::get(to)? != mode {
        return Ok(false);
    }
    let bytes = |path| File::open(path).map(|file| BufReader::new(file).bytes());
    for (one, other) in bytes(from)?.zip(bytes(to)?) {
        if one? != other? {
            return Ok(false);
        }
    }
    Ok(true)
}
