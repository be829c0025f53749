//! Which file a patch is for, and changing that file.

use std::fs;
use std::io::Write;
use std::path::{Component, Path};

use anyhow::{Context, Result};

use super::hunk::Mark;
use super::options::Options;
use super::parse::{Name, Operation, Patch};
use crate::common::files::{self, Replacement};

/// The path after `-p`, unless it would leave the directory.
pub fn path_of(options: &Options, name: &Name) -> Option<String> {
    let mut path = name.path.as_deref()?;
    match options.strip {
        None => path = files::base_name(path),
        Some(count) => (0..count).try_for_each(|_| {
            path.split_once('/')
                .map(|(_, rest)| path = rest.trim_start_matches('/'))
        })?,
    }
    let is_inside = Path::new(path)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    (is_inside && !path.is_empty()).then(|| path.to_owned())
}

/// The file to read, and the one to write.
pub fn choose(options: &Options, patch: &Patch) -> Option<(String, String)> {
    if let Some(target) = &options.target {
        return Some((target.clone(), target.clone()));
    }
    let (old, new) = (path_of(options, &patch.old), path_of(options, &patch.new));
    let exists = |path: &String| fs::symlink_metadata(path).is_ok();
    if matches!(patch.operation, Operation::Rename | Operation::Copy) {
        return old.filter(exists).zip(new);
    }
    let mut candidates: Vec<_> = old.into_iter().chain(new).collect();
    candidates.sort_by_key(|path| {
        (
            !exists(path),
            path.matches('/').count(),
            files::base_name(path).len(),
            path.len(),
        )
    });
    let may_be_absent = patch.old.is_absent || patch.new.is_absent || starts_from_nothing(patch);
    candidates
        .into_iter()
        .next()
        .filter(|path| may_be_absent || exists(path))
        .map(|path| (path.clone(), path))
}

fn starts_from_nothing(patch: &Patch) -> bool {
    patch
        .hunks
        .first()
        .is_some_and(|hunk| hunk.old_start == 0 && hunk.without(Mark::Added).next().is_none())
}

pub fn write(path: &str, contents: &[u8], mode: Option<u32>) -> Result<()> {
    let write = || {
        files::create_parents(path)?;
        let mut draft = Replacement::with_mode(path, mode)?;
        draft.write_all(contents)?;
        draft.commit()
    };
    write().with_context(|| format!("Can't write {path}"))
}

pub fn remove(path: &str) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("Can't remove file {path}"))?;
    let mut parents = Path::new(path).ancestors().skip(1);
    // This stops at the first directory that is not empty.
    parents.find(|parent| parent.as_os_str().is_empty() || fs::remove_dir(parent).is_err());
    Ok(())
}
