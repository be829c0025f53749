//! Whom a snapshot names as a file's owner.
//!
//! Only root can store every owner on disk. For any other user, a file that they own on disk may
//! belong to someone else in the image.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::io::Result;

use super::layers::Merged;
use super::path::GuestPath;

/// A user and a group.
type Ids = (u32, u32);

const ROOT: Ids = (0, 0);

/// Writes an upper directory as a tar archive, without some paths.
pub(super) type Archive = fn(&Path, &[&str], OwnedFd) -> io::Result<()>;

/// How the owners on disk relate to those in the sandbox.
pub(crate) enum Owners {
    /// The sandbox has no users, so root owns every file.
    None,
    /// The owners on disk are the owners in the sandbox.
    OnDisk,
    /// The host's user owns every file on disk. A path keeps the owner that it has in the image,
    /// and a new one gets the default user.
    Single {
        default: Ids,
        /// The owners of the image's paths that root does not own.
        in_image: HashMap<PathBuf, Ids>,
    },
    /// Files that the host's user owns on disk belong to the default user, or to root if they do in
    /// the image. Only `archive` can read other users' files. It reports the host's user as `host`.
    Subordinate {
        default: Ids,
        in_image: HashMap<PathBuf, Ids>,
        host: u32,
        archive: Archive,
    },
}

pub(super) struct OwnerRules {
    owners: Owners,
    image: Merged,
}

impl OwnerRules {
    pub fn new(owners: Owners, layers: &[PathBuf]) -> Result<Self> {
        let image = Merged::root(layers)?;
        Ok(Self { owners, image })
    }

    /// The helper that archives the files, if the host cannot read all of them itself.
    pub fn archiver(&self) -> Option<Archive> {
        match self.owners {
            Owners::Subordinate { archive, .. } => Some(archive),
            _ => None,
        }
    }

    /// The owner of the file at `path`, which was `found` to have these ids.
    pub fn of(&self, path: &Path, found: Ids) -> Result<Ids> {
        let is_images = |default: &Ids| Result::Ok(*default != ROOT && self.image_has(path)?);
        Ok(match &self.owners {
            Owners::None => ROOT,
            Owners::OnDisk => found,
            Owners::Single { default, in_image } => match in_image.get(path) {
                Some(ids) => *ids,
                None if is_images(default)? => ROOT,
                None => *default,
            },
            Owners::Subordinate {
                default,
                in_image,
                host,
                ..
            } => {
                let is_roots = !in_image.contains_key(path) && is_images(default)?;
                let (user, group) = if is_roots { ROOT } else { *default };
                let pick = |id, ours| if id == *host { ours } else { id };
                (pick(found.0, user), pick(found.1, group))
            }
        })
    }

    pub fn image_has(&self, path: &Path) -> Result<bool> {
        let path = GuestPath::ROOT.join(&path.to_string_lossy());
        let parent = self.image.descend(&path.parent())?;
        Ok(parent.lookup(path.name())?.is_some())
    }
}
