//! A view's file operations.

use std::path::Path;

use super::view::View;
use crate::error::Result;
use crate::files::{DirEntry, Metadata};

/// Paths are as guests see them, and relative ones start at `/`. Links are followed as for a guest,
/// so never out of the sandbox.
///
/// # Errors
/// [`Error::Io`](crate::Error::Io) with the system's cause, [`Error::Limit`](crate::Error::Limit)
/// past `disk` or `files`, and [`Error::Closed`](crate::Error::Closed) once the sandbox is closing.
///
/// # Cancel safety
/// If a future is dropped, work on one file still finishes, and work on a tree stops at the next
/// entry. The sandbox stays open until then.
impl View {
    /// The contents of a regular file.
    pub async fn read(&self, path: impl AsRef<str>) -> Result<Vec<u8>> {
        self.state
            .note_fault(self.borrow_files("read")?.read(path.as_ref()).await)
    }

    /// Creates or overwrites a file, and makes its parents. Past a limit, the file is unchanged.
    pub async fn write(&self, path: impl AsRef<str>, bytes: impl Into<Vec<u8>>) -> Result<()> {
        let files = self.borrow_files("write")?;
        self.state
            .note_fault(files.write(path.as_ref(), bytes.into()).await)
    }

    /// The entries of a directory, sorted by name.
    pub async fn list(&self, path: impl AsRef<str>) -> Result<Vec<DirEntry>> {
        self.state
            .note_fault(self.borrow_files("list")?.list(path.as_ref()).await)
    }

    /// Facts about what is at `path`, after following links.
    pub async fn metadata(&self, path: impl AsRef<str>) -> Result<Metadata> {
        self.state
            .note_fault(self.borrow_files("metadata")?.metadata(path.as_ref()).await)
    }

    /// Makes a directory and its parents, unless they exist.
    pub async fn create_dir(&self, path: impl AsRef<str>) -> Result<()> {
        let files = self.borrow_files("create_dir")?;
        self.state.note_fault(files.create_dir(path.as_ref()).await)
    }

    /// Sets the permission bits of what `path` leads to, such as `0o755`. The set-user-id and
    /// set-group-id bits are never set.
    pub async fn set_mode(&self, path: impl AsRef<str>, mode: u32) -> Result<()> {
        let files = self.borrow_files("set_mode")?;
        self.state
            .note_fault(files.set_mode(path.as_ref(), mode).await)
    }

    /// Removes a file, a link, or a directory with all that it holds.
    pub async fn remove(&self, path: impl AsRef<str>) -> Result<()> {
        self.state
            .note_fault(self.borrow_files("remove")?.remove(path.as_ref()).await)
    }

    /// Renames within the workspace or one mount, replacing a file at `to` in one step.
    pub async fn rename(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<()> {
        let files = self.borrow_files("rename")?;
        self.state
            .note_fault(files.rename(from.as_ref(), to.as_ref()).await)
    }

    /// Copies a host file to `path`, or what a host directory holds into the directory `path`.
    ///
    /// Fails with [`Error::Denied`](crate::Error::Denied) if guests can write to `host_path`.
    pub async fn copy_in(&self, host_path: impl AsRef<Path>, path: impl AsRef<str>) -> Result<()> {
        let files = self.borrow_files("copy_in")?;
        self.state
            .note_fault(files.copy_in(host_path.as_ref(), path.as_ref()).await)
    }

    /// Copies a file to `host_path`, or what a directory holds into the directory `host_path`.
    ///
    /// The copy is of one moment, and leaves out mounts and scratch space below `path`. A link that
    /// could lead out of it becomes a file that holds the link's target. Fails with
    /// [`Error::Denied`](crate::Error::Denied) if guests can write to `host_path`.
    pub async fn copy_out(&self, path: impl AsRef<str>, host_path: impl AsRef<Path>) -> Result<()> {
        let (files, resources) = self.state.borrow_resources("copy_out")?;
        let _paused = resources.pause().await?;
        self.state
            .note_fault(files.copy_out(path.as_ref(), host_path.as_ref()).await)
    }
}
