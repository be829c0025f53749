//! An overlay without a jail, for files in which no command will run.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::channel;
use super::file_owner::FileOwner;
use super::ids::Mapping;
use super::init_process::{InitProcess, USER_NAMESPACE};
use super::sources::{Sources, Usage};
use super::wire::{Overlay, Reply, Request};
use crate::error::{Context, StartError};
use crate::spec::{Ids, User};

/// Mounts the directory `upper` of `storage` over `layers`, lowest first, with its directory `work`
/// as the overlay's scratch space. Returns what `Jail::root` and `Jail::file_owner` would.
///
/// The mount is in no namespace and lasts as long as a handle on it. No process is left.
pub fn mount_overlay_blocking(
    layers: &[PathBuf],
    storage: &Path,
    [upper, work]: [&Path; 2],
) -> Result<(OwnedFd, FileOwner), StartError> {
    let (init, control) =
        InitProcess::spawn(USER_NAMESPACE | libc::CLONE_NEWNS).context("create namespaces")?;
    let mount = || {
        let mapping = Mapping::apply(init.pid, &User::root(), true)?;
        let mut sources = Sources::new(mapping, init.pid);
        let layers = layers.iter().map(|it| sources.open(it, Usage::Private));
        let overlay = Overlay {
            layers: layers.collect::<Result<_, _>>()?,
            storage: sources.open(storage, Usage::Private)?,
            upper: upper.as_os_str().as_bytes().into(),
            work: work.as_os_str().as_bytes().into(),
            leave_root: mapping.kind == Ids::Range,
        };
        let request = Request::Overlay(overlay.into());
        match channel::exchange(&control, &request, sources.handles).context("reach the init")? {
            (Reply::SetupFailed(failure), _) => {
                Err(channel::os_error(failure.errno)).context(failure.action)
            }
            (_, root) => {
                let root = channel::expected(root).context("receive the overlay")?;
                Ok((root, FileOwner::of(&mapping)))
            }
        }
    };
    let mounted = mount();
    init.end();
    mounted
}
