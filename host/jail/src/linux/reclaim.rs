//! Takes back files that belong to a jail's other users.

use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use super::channel;
use super::ids::Mapping;
use super::init_process::{InitProcess, USER_NAMESPACE};
use super::wire::{Reply, Request};
use crate::error::StartError;
use crate::spec::{Ids, User};

/// Makes this process's user the owner of everything below `directory`, without following links.
///
/// With [`Ids::Subordinate`], a jail can leave files that the host can neither read nor remove.
/// In the other cases this changes nothing.
pub async fn reclaim(directory: &Path) -> io::Result<()> {
    let directory = directory.to_owned();
    tokio::task::spawn_blocking(move || reclaim_blocking(&directory)).await?
}

/// [`reclaim`], for code that may block.
pub fn reclaim_blocking(directory: &Path) -> io::Result<()> {
    let request = Request::Reclaim(directory.canonicalize()?.into_os_string().into_vec());
    let (init, control) = InitProcess::spawn(USER_NAMESPACE)?;
    let mapping = Mapping::apply(init.pid, &User::root(), false)
        .map_err(|error| io::Error::other(StartError::from(error)))?;
    let result = match mapping.kind {
        Ids::Subordinate => match channel::exchange(&control, &request, Vec::new())? {
            (Reply::SetupFailed(failure), _) => Err(channel::os_error(failure.errno)),
            _ => Ok(()),
        },
        Ids::Single | Ids::Range => Ok(()),
    };
    init.end();
    result
}
