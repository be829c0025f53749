//! A handle on the working directory, which stays valid if the directory is renamed.

use std::rc::Rc;

use wasip2::filesystem::types::{
    Descriptor, DescriptorFlags, DescriptorType, MetadataHashValue, OpenFlags, PathFlags,
};

use super::file;

/// Holds nothing for `/`, which cannot move.
#[derive(Clone, Default)]
pub struct Directory(Option<Rc<Descriptor>>);

pub enum Whereabouts {
    /// Its path still leads to it, or to one that took its place after it was removed.
    Unchanged,
    Moved(String),
    Removed,
}

fn id(hash: MetadataHashValue) -> (u64, u64) {
    (hash.lower, hash.upper)
}

impl Directory {
    pub fn open(path: &str) -> Self {
        let open = || file::open(path, OpenFlags::DIRECTORY, DescriptorFlags::READ).ok();
        Self((path != "/").then(open).flatten().map(Rc::new))
    }

    /// `path` is where it was last seen.
    pub fn whereabouts(&self, path: &str) -> Whereabouts {
        let Some(directory) = &self.0 else {
            return Whereabouts::Unchanged;
        };
        let there = file::identity(path);
        if there == directory.metadata_hash().ok().map(id) {
            return Whereabouts::Unchanged;
        }
        match path_of(directory) {
            Some(path) => Whereabouts::Moved(path),
            None if std::fs::metadata(path).is_ok_and(|new| new.is_dir()) => Whereabouts::Unchanged,
            None => Whereabouts::Removed,
        }
    }
}

/// Finds its name in its parent, and so on up to `/`.
fn path_of(directory: &Descriptor) -> Option<String> {
    let (mut path, mut above) = (String::new(), None);
    loop {
        let child = above.as_ref().unwrap_or(directory);
        let wanted = id(child.metadata_hash().ok()?);
        let (flags, how) = (PathFlags::empty(), OpenFlags::DIRECTORY);
        let parent = child
            .open_at(flags, "..", how, DescriptorFlags::READ)
            .ok()?;
        if id(parent.metadata_hash().ok()?) == wanted {
            return Some(path);
        }
        let entries = parent.read_directory().ok()?;
        let name = std::iter::from_fn(|| entries.read_directory_entry().ok()?)
            .filter(|entry| entry.type_ == DescriptorType::Directory)
            .map(|entry| entry.name)
            .find(|name| parent.metadata_hash_at(flags, name).map(id) == Ok(wanted))?;
        drop(entries);
        (path, above) = (format!("/{name}{path}"), Some(parent));
    }
}
