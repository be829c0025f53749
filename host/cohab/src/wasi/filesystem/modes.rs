//! What the `modes` interface needs of a guest's descriptors.

use std::sync::Arc;

use rustix::io::Errno;

use super::context::FilesystemView;
use super::convert::inode;
use super::descriptor::{Descriptor, Target};
use crate::files::{Device, Dir, FileResult, OpenFile};

/// What a base and a path name together.
enum Subject<'a> {
    Path(Dir, &'a str),
    Open(Arc<OpenFile>),
    Device(Device),
}

impl FilesystemView<'_> {
    /// C libraries do not expose their WASI handles, so `base` identifies one by its inode number.
    fn subject<'a>(&mut self, base: Option<u64>, path: &'a str) -> FileResult<Subject<'a>> {
        let files = self.ctx.access.files();
        let Some(base) = base else {
            return Ok(Subject::Path(files.root(), path));
        };
        let resources = self.table.iter_mut();
        for descriptor in resources.filter_map(|it| it.downcast_ref::<Descriptor>()) {
            match &descriptor.target {
                Target::File(file) if inode(file.id()) == base => {
                    return match path {
                        "" => Ok(Subject::Open(file.clone())),
                        _ => Err(Errno::NOTDIR.into()),
                    };
                }
                Target::Dir(dir) if inode(files.dir_status(dir)?.id) == base => {
                    let path = if path.is_empty() { "." } else { path };
                    return Ok(Subject::Path(dir.clone(), path));
                }
                Target::Device(device) if path.is_empty() && inode(device.status().id) == base => {
                    return Ok(Subject::Device(*device));
                }
                _ => {}
            }
        }
        Err(Errno::BADF.into())
    }

    pub fn mode(&mut self, base: Option<u64>, path: &str, follow: bool) -> FileResult<u32> {
        let status = match self.subject(base, path)? {
            Subject::Path(dir, path) => self.ctx.access.files().status_at(&dir, path, follow)?,
            Subject::Open(file) => file.status()?,
            Subject::Device(device) => device.status(),
        };
        Ok(status.mode.bits() as _)
    }

    pub async fn set_mode(&mut self, base: Option<u64>, path: &str, mode: u32) -> FileResult<()> {
        let subject = self.subject(base, path)?;
        let permit = self.ctx.access.permit().await;
        match subject {
            Subject::Path(dir, path) => permit.set_mode(&dir, path, mode),
            Subject::Open(file) => file.set_mode(&permit, mode),
            Subject::Device(_) => Err(Errno::PERM.into()),
        }
    }

    pub fn is_writable(&mut self, base: Option<u64>, path: &str) -> FileResult<bool> {
        match self.subject(base, path)? {
            Subject::Path(dir, path) => self.ctx.access.files().is_writable(&dir, path),
            Subject::Open(file) => Ok(!file.is_on_read_only_mount()),
            Subject::Device(_) => Ok(true),
        }
    }
}
