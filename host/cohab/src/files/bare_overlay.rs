//! A workspace that is an overlay of an image, in a sandbox that has no jail.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use tokio_util::sync::CancellationToken;

use super::copy::{Style, copy_tree};
use super::error::cannot_prepare;
use super::handle::{Handle, NewOwner, Rules, SwitchUser};
use super::overlay::{ROOT_MODE, StorageDir, UPPER, WORK};
use super::volume::Volume;
use crate::error::Result;

/// Mounts an overlay of the layers. The other arguments are a directory, and the names of the upper
/// and work directories in it.
type Mount = fn(&[PathBuf], &Path, [&Path; 2]) -> io::Result<(OwnedFd, SwitchUser)>;

/// An image that may not run native code.
#[derive(Clone, Debug)]
pub(crate) struct WasmImage {
    /// The lowest comes first.
    pub layers: Vec<PathBuf>,
    /// If so, the image is copied: an overlay would break a hard link when the file is first
    /// written.
    pub has_hard_links: bool,
    pub mount: Mount,
}

#[derive(Debug)]
pub(super) struct BareOverlay {
    image: WasmImage,
    pub upper: Handle,
    pub home: StorageDir,
}

impl BareOverlay {
    /// Mounts the image, with a copy of `changes` as its upper directory. None if the workspace
    /// must be a copy of the image instead.
    pub fn mount(
        image: &WasmImage,
        changes: Option<&Handle>,
        cancel: &CancellationToken,
    ) -> Result<Option<(Volume, Self)>> {
        if image.has_hard_links {
            return Ok(None);
        }
        // No other user has files here, so there is nothing to reclaim.
        let home = StorageDir::create(|_| Ok(())).map_err(cannot_prepare)?;
        home.make_dir(WORK, Mode::RWXU).map_err(cannot_prepare)?;
        let upper = home.make_dir(UPPER, ROOT_MODE).map_err(cannot_prepare)?;
        if let Some(changes) = changes {
            copy_tree(changes.clone(), upper.clone(), Style::Exact, "/", cancel)?;
        }
        let mounted = (image.mount)(&image.layers, home.path(), [UPPER, WORK].map(Path::new));
        let refused = |error: &io::Error| tracing::debug!("copying the image instead: {error}");
        let Ok((root, switch_user)) = mounted.inspect_err(refused) else {
            return Ok(None);
        };
        let rules = Rules {
            new_owner: NewOwner::Jail(switch_user),
            ..Rules::PRIVATE
        };
        let image = image.clone();
        Ok(Some((
            Volume::overlay(rules.apply_to(root)),
            Self { image, upper, home },
        )))
    }

    /// The workspace for a fork. None if it must be a copy instead.
    pub fn fork(&self, cancel: &CancellationToken) -> Result<Option<(Volume, Self)>> {
        Self::mount(&self.image, Some(&self.upper), cancel)
    }
}
