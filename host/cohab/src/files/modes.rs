//! Changing the permission bits of files. They are the host's own bits, so native processes, copies
//! and snapshots all see them.

use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{FileType, Mode};
use rustix::io::Errno;

use super::access::WritePermit;
use super::dir::Dir;
use super::error::FileResult;
use super::ledger::Records;
use super::metadata::FileKind;
use super::path::GuestPath;
use super::resolve::Place;
use super::shared::Files;
use super::sys;
use super::volume::Volume;
use crate::events::Record;

impl Files {
    /// Whether what `path` leads to is outside the read-only mounts.
    pub fn is_writable(&self, base: &Dir, path: &str) -> FileResult<bool> {
        Ok(match self.find(base, path, true)?.0 {
            Place::Dir(dir) => !dir.is_read_only(),
            Place::Entry(entry) => !entry.parent.is_read_only(),
            Place::Device(_) => true,
        })
    }
}

impl WritePermit<'_> {
    /// Follows links.
    pub fn set_mode(&self, base: &Dir, path: &str, mode: u32) -> FileResult<()> {
        let place = self.files().find(base, path, true)?.0;
        let records = &mut self.ledger().lock();
        match place {
            Place::Device(_) => Err(Errno::PERM.into()),
            Place::Entry(mut entry) => {
                entry.parent.check_writable()?;
                entry.update_path()?;
                let file = sys::locate(entry.dir()?, entry.name().as_ref())?;
                let at = (&*entry.parent.volume, &entry.path);
                self.change_mode(records, file.as_fd(), at, mode)
            }
            Place::Dir(mut dir) => {
                dir.check_writable()?;
                dir.update_path()?;
                let Some(old) = dir.shown_mode() else {
                    let handle = self.put_on_disk(records, &dir)?;
                    let at = (&*dir.volume, &dir.path);
                    return self.change_mode(records, handle.as_fd(), at, mode);
                };
                if old != allowed(mode) {
                    dir.volume.show_root_mode(allowed(mode));
                    self.log_mode(&dir.path, allowed(mode));
                }
                Ok(())
            }
        }
    }

    /// `file` is at `path` in `volume`, which is writable.
    pub(super) fn change_mode(
        &self,
        records: &mut Records,
        file: BorrowedFd<'_>,
        (volume, path): (&Volume, &GuestPath),
        mode: u32,
    ) -> FileResult<()> {
        let status = sys::status(file)?;
        let mode = match status.file_type {
            // Refuse files in `/proc`, whose modes protect more of the host than their own
            // contents.
            _ if sys::is_procfs(file)? => return Err(Errno::PERM.into()),
            FileType::RegularFile => allowed(mode),
            // Keep the set-group-id bit, so a shared directory still gives new files its group.
            FileType::Directory => allowed(mode) | (status.mode & Mode::SGID),
            FileType::Fifo | FileType::Socket if volume.is_temporary() => allowed(mode),
            _ => return Err(Errno::PERM.into()),
        };
        if !sys::set_mode(file, mode)? {
            return Ok(());
        }
        if volume.is_workspace() {
            let journal = &mut records.journal;
            match status.kind() {
                FileKind::Directory => journal.note_dir_mode(path),
                kind => journal.note(path, Some(kind)),
            }
            if status.links > 1 && !status.is_dir() {
                journal.note_linked(status.id);
            }
        }
        self.log_mode(path, mode);
        Ok(())
    }

    fn log_mode(&self, path: &GuestPath, mode: Mode) {
        self.recorder().emit(|| Record::FileMode {
            path: path.to_string(),
            mode: mode.bits() as _,
        });
    }
}

/// Strips the set-id bits, which would let other users run a guest's file as the host's user.
fn allowed(mode: u32) -> Mode {
    Mode::from_raw_mode(mode as _) & sys::PLAIN_BITS
}
