//! One version of a file, and a change between two.

use std::fs;
use std::path::{Path, PathBuf};

use git2::{DiffFile, IndexEntry, IndexEntryExtendedFlag, IndexTime, ObjectType, Oid};

use crate::failure::{Result, reason};
use crate::output::text;
use crate::repo::Repo;
use crate::system::raw::{self, Form};

pub const REGULAR: u32 = 0o100644;
pub const EXECUTABLE: u32 = 0o100755;
pub const LINK: u32 = 0o120000;
pub const SUBMODULE: u32 = 0o160000;
pub const DIRECTORY: u32 = 0o040000;

#[derive(Clone)]
pub struct File {
    pub path: String,
    pub mode: u32,
    /// For a file on disk, this is zero until `identify` has run.
    pub id: Oid,
    /// Whether its content is to be read from the disk, and not from the repository.
    pub is_on_disk: bool,
}

impl File {
    pub fn stored(path: String, mode: u32, id: Oid) -> Self {
        let is_on_disk = false;
        Self {
            path,
            mode,
            id,
            is_on_disk,
        }
    }

    /// `place` is where `path` leads to.
    pub fn from_disk(path: &str, place: &Path) -> std::io::Result<Self> {
        let mode = match place.symlink_metadata()?.is_symlink() {
            true => LINK,
            false if cohab_guest::modes::get(place)? & 0o100 != 0 => EXECUTABLE,
            false => REGULAR,
        };
        let file = Self::stored(path.to_owned(), mode, Oid::ZERO_SHA1);
        Ok(Self {
            is_on_disk: true,
            ..file
        })
    }

    /// A file in the work tree, with the mode that `git add` would give it as a new one.
    pub fn untracked(repo: &Repo, path: &str) -> Result<Self> {
        let mut file = Self::from_disk(path, &repo.on_disk(path)?)?;
        if file.mode == EXECUTABLE && repo.flag("core.fileMode") == Some(false) {
            file.mode = REGULAR;
        }
        Ok(file)
    }

    pub fn from_entry(entry: &IndexEntry) -> Self {
        Self::stored(text(&entry.path), entry.mode, entry.id)
    }

    pub fn from_diff(file: &DiffFile, is_on_disk: bool) -> Self {
        let path = text(file.path_bytes().unwrap_or_default());
        let mode = match raw::mode(file) {
            mode @ (LINK | SUBMODULE | DIRECTORY) => mode,
            mode if mode & 0o100 != 0 => EXECUTABLE,
            _ => REGULAR,
        };
        Self {
            is_on_disk,
            ..Self::stored(path, mode, file.id())
        }
    }

    pub fn in_tree(repo: &Repo, tree: Oid, path: &str) -> Result<Option<Self>> {
        let entry = repo.find_tree(tree)?.get_path(Path::new(path)).ok();
        let file = entry.map(|e| Self::stored(path.to_owned(), e.filemode() as u32, e.id()));
        Ok(file.filter(|file| file.mode != DIRECTORY))
    }

    /// An entry with no times or size, so that the file is hashed when it is next looked at.
    pub fn to_entry(&self) -> IndexEntry {
        IndexEntry {
            ctime: IndexTime::new(0, 0),
            mtime: IndexTime::new(0, 0),
            dev: 0,
            ino: 0,
            mode: self.mode,
            uid: 0,
            gid: 0,
            file_size: 0,
            id: self.id,
            flags: 0,
            flags_extended: 0,
            path: self.path.clone().into_bytes(),
        }
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.mode, self.id) == (other.mode, other.id)
    }

    /// A regular file, a link or a submodule.
    pub fn kind(&self) -> u32 {
        self.mode & 0o170000
    }

    /// Without a repository, the path starts at the current directory.
    pub fn read(&self, repo: Option<&Repo>) -> Result<Vec<u8>> {
        if self.mode == SUBMODULE {
            return Ok(format!("Subproject commit {}\n", self.id).into_bytes());
        }
        let place = match repo {
            Some(repo) if !self.is_on_disk => return Ok(repo.find_blob(self.id)?.content().into()),
            Some(repo) => repo.on_disk(&self.path)?,
            None => PathBuf::from(&self.path),
        };
        let content = match self.mode {
            LINK => fs::read_link(&place).map(|to| to.into_os_string().into_encoded_bytes()),
            _ => fs::read(&place),
        };
        let content = match content {
            Ok(content) => content,
            Err(error) => fatal!("cannot read '{}': {}", self.path, reason(&error)),
        };
        match repo {
            Some(repo) if self.mode != LINK && content.contains(&b'\r') => {
                Ok(raw::convert(repo, &self.path, content, Form::Stored)?)
            }
            _ => Ok(content),
        }
    }

    pub fn identify(&mut self, repo: Option<&Repo>) -> Result {
        if self.id.is_zero() && self.mode != SUBMODULE {
            let format = repo.map_or(git2::ObjectFormat::Sha1, |repo| repo.object_format());
            self.id = Oid::hash_object_ext(ObjectType::Blob, &self.read(repo)?, format)?;
        }
        Ok(())
    }
}

pub fn is_binary(content: &[u8]) -> bool {
    content[..content.len().min(8000)].contains(&0)
}

/// 0 for a merged entry. In a conflict, 1 is the base, 2 is ours and 3 is theirs.
pub fn stage(entry: &IndexEntry) -> u16 {
    entry.flags >> 12 & 3
}

/// Whether it is the placeholder that `git add -N` makes.
pub fn is_intended(entry: &IndexEntry) -> bool {
    entry.flags_extended & IndexEntryExtendedFlag::INTENT_TO_ADD.bits() != 0
}

#[derive(Clone)]
pub enum Change {
    Added(File),
    Deleted(File),
    Modified(File, File),
    /// With how alike the two are, in percent.
    Renamed(File, File, u8),
    Unmerged(String),
}

impl Change {
    /// None if the two are the same.
    pub fn between(old: Option<File>, new: Option<File>) -> Option<Self> {
        match (old, new) {
            (Some(old), Some(new)) => (!old.is_same_as(&new)).then_some(Self::Modified(old, new)),
            (Some(old), None) => Some(Self::Deleted(old)),
            (None, new) => new.map(Self::Added),
        }
    }

    pub fn before(&self) -> Option<&File> {
        match self {
            Self::Deleted(old) | Self::Modified(old, _) | Self::Renamed(old, ..) => Some(old),
            Self::Added(_) | Self::Unmerged(_) => None,
        }
    }

    pub fn after(&self) -> Option<&File> {
        match self {
            Self::Added(new) | Self::Modified(_, new) | Self::Renamed(_, new, _) => Some(new),
            Self::Deleted(_) | Self::Unmerged(_) => None,
        }
    }

    pub fn path(&self) -> &str {
        match self {
            Self::Added(file) | Self::Deleted(file) => &file.path,
            Self::Modified(_, new) | Self::Renamed(_, new, _) => &new.path,
            Self::Unmerged(path) => path,
        }
    }

    /// Whether only the content differs.
    pub fn is_edit(&self) -> bool {
        matches!(self, Self::Modified(old, new) if old.mode == new.mode)
    }

    pub fn letter(&self) -> char {
        match self {
            Self::Added(_) => 'A',
            Self::Deleted(_) => 'D',
            Self::Modified(old, new) if old.kind() != new.kind() => 'T',
            Self::Modified(..) => 'M',
            Self::Renamed(..) => 'R',
            Self::Unmerged(_) => 'U',
        }
    }

    pub fn reversed(self) -> Self {
        match self {
            Self::Added(file) => Self::Deleted(file),
            Self::Deleted(file) => Self::Added(file),
            Self::Modified(old, new) => Self::Modified(new, old),
            Self::Renamed(old, new, score) => Self::Renamed(new, old, score),
            Self::Unmerged(path) => Self::Unmerged(path),
        }
    }
}
