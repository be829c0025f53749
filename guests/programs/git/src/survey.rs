//! A quick first look at the work tree, which leaves libgit2 only the paths that may have changed.
//!
//! libgit2 would ask the host for each file's status and then for its mode, both by whole paths.
//! This asks once, from the file's directory.

use std::collections::{BTreeMap, HashSet};

use git2::{Index, IndexEntry, IndexTime};
use wasip2::filesystem::types::{Datetime, Descriptor, DescriptorType, PathFlags};

use crate::failure::Result;
use crate::file::{EXECUTABLE, LINK, REGULAR, stage};
use crate::output::text;
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::system::files::open_directory;

/// What the index has directly in one directory.
#[derive(Default)]
struct Tracked<'a> {
    files: Vec<(&'a str, &'a IndexEntry)>,
    directories: Vec<&'a str>,
    /// Any one path below it.
    sample: &'a str,
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn by_directory(entries: &[(String, IndexEntry)]) -> BTreeMap<&str, Tracked<'_>> {
    let mut all = BTreeMap::from([("", Tracked::default())]);
    for (path, entry) in entries {
        let (mut directory, name) = split(path);
        let mut tracked = all.entry(directory).or_default();
        tracked.files.push((name, entry));
        while tracked.sample.is_empty() {
            tracked.sample = path;
            if !directory.is_empty() {
                let (parent, name) = split(directory);
                (directory, tracked) = (parent, all.entry(parent).or_default());
                tracked.directories.push(name);
            }
        }
    }
    all
}

/// The files and directories that may have changed. They cover every change that `spec` picks.
pub fn suspects(
    repo: &Repo,
    index: &Index,
    spec: &Pathspec,
    untracked: bool,
) -> Result<Vec<String>> {
    let top = repo.top()?.display().to_string();
    let written = index
        .path()
        .and_then(|path| path.metadata().ok()?.modified().ok());
    let written = written.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let written = written.map_or((0, 0), |time| (time.as_secs(), time.subsec_nanos()));
    let entries: Vec<_> = index
        .iter()
        .map(|entry| (text(&entry.path), entry))
        .collect();
    let mut suspects = Vec::new();
    for (directory, tracked) in by_directory(&entries) {
        if !spec.may_match_in(directory) {
            continue;
        }
        let Ok(handle) = open_directory(&format!("{top}{directory}"), PathFlags::empty()) else {
            suspects.push(directory.to_owned());
            continue;
        };
        let path =
            |name: &str| [directory, if directory.is_empty() { "" } else { "/" }, name].concat();
        for (name, entry) in &tracked.files {
            // A change of mode changes the ctime, unless `git update-index --chmod=+x` made it.
            let has_mode = || {
                let mode = cohab_guest::modes::get(top.clone() + &path(name));
                mode.is_ok_and(|mode| mode & 0o100 != 0)
            };
            if !is_unchanged(&handle, name, entry, written)
                || entry.mode == EXECUTABLE && !has_mode()
            {
                suspects.push(path(name));
            }
        }
        match untracked.then(|| other_names(&handle, &tracked)) {
            Some(Some(names)) if !names.is_empty() => {
                suspects.extend(names.iter().map(|name| path(name)));
                // Add a tracked file, or libgit2 would treat the whole directory as untracked.
                suspects.extend((!directory.is_empty()).then(|| tracked.sample.to_owned()));
            }
            Some(None) => suspects.push(directory.to_owned()),
            _ => {}
        }
    }
    Ok(suspects)
}

/// `written` is the index's own time. A file as new as that may have changed within the same tick.
fn is_unchanged(
    directory: &Descriptor,
    name: &str,
    entry: &IndexEntry,
    written: (u64, u32),
) -> bool {
    let Ok(found) = directory.stat_at(PathFlags::empty(), name) else {
        return false;
    };
    let stored = |time: IndexTime| (u64::from(time.seconds() as u32), time.nanoseconds());
    let seen = |time: Option<Datetime>| time.map(|time| (time.seconds, time.nanoseconds));
    let is_of_kind = match found.type_ {
        DescriptorType::RegularFile => matches!(entry.mode, REGULAR | EXECUTABLE),
        DescriptorType::SymbolicLink => entry.mode == LINK,
        _ => false,
    };
    is_of_kind
        && stage(entry) == 0
        && found.size == u64::from(entry.file_size)
        && seen(found.data_modification_timestamp) == Some(stored(entry.mtime))
        && seen(found.status_change_timestamp) == Some(stored(entry.ctime))
        && stored(entry.mtime) < written
}

fn other_names(directory: &Descriptor, tracked: &Tracked) -> Option<Vec<String>> {
    let files = tracked.files.iter().map(|(name, _)| *name);
    let known: HashSet<_> = files
        .chain(tracked.directories.iter().copied())
        .chain([".git"])
        .collect();
    let (entries, mut names) = (directory.read_directory().ok()?, Vec::new());
    while let Some(entry) = entries.read_directory_entry().ok()? {
        if !known.contains(entry.name.as_str()) {
            names.push(entry.name);
        }
    }
    Some(names)
}
