//! Writes a directory as a layer's tar stream. The same files always give the same stream.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tar::{EntryType, Header};

use crate::error::{Error, Result};

pub(crate) struct Packer<W: Write> {
    builder: tar::Builder<W>,
    /// The user and the group that count as root.
    owner: (u32, u32),
    /// The first name of each file that has several.
    linked: HashMap<(u64, u64), PathBuf>,
}

impl<W: Write> Packer<W> {
    pub fn new(writer: W, owner: (u32, u32)) -> Self {
        Self {
            builder: tar::Builder::new(writer),
            owner,
            linked: HashMap::new(),
        }
    }

    /// Adds the file at `path` as `name`. A socket is left out, as tar has no entry for one.
    pub fn add(&mut self, path: &Path, name: &Path, metadata: &Metadata) -> Result<()> {
        let name = Path::new(".").join(name);
        self.append(path, &name, metadata)
            .map_err(|cause| Error::opening(path, cause))
    }

    fn append(&mut self, path: &Path, name: &Path, metadata: &Metadata) -> io::Result<()> {
        let kind = metadata.file_type();
        if kind.is_socket() {
            return Ok(());
        }
        let id = |id: u32, root: u32| if id == root { 0 } else { u64::from(id) };
        let mut header = Header::new_gnu();
        header.set_metadata(metadata);
        header.set_mode(metadata.mode() & 0o7777);
        header.set_uid(id(metadata.uid(), self.owner.0));
        header.set_gid(id(metadata.gid(), self.owner.1));

        if kind.is_symlink() {
            let target = fs::read_link(path)?;
            // `append_link` would tidy the spelling of a target that is short enough for the header.
            return match header.set_link_name_literal(target.as_os_str().as_encoded_bytes()) {
                Ok(()) => self.builder.append_data(&mut header, name, io::empty()),
                Err(_) => self.builder.append_link(&mut header, name, target),
            };
        }
        if kind.is_char_device() || kind.is_block_device() {
            header.set_device_major(rustix::fs::major(metadata.rdev() as _))?;
            header.set_device_minor(rustix::fs::minor(metadata.rdev() as _))?;
        }
        if !kind.is_file() {
            return self.builder.append_data(&mut header, name, io::empty());
        }
        if metadata.nlink() > 1 {
            let inode = (metadata.dev(), metadata.ino());
            let first = self.linked.entry(inode).or_insert_with(|| name.to_owned());
            if first != name {
                header.set_entry_type(EntryType::Link);
                header.set_size(0);
                return self.builder.append_link(&mut header, name, first);
            }
        }
        // It may have become a link or a FIFO since it was listed.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        // A file that changes size must not break the stream. The caller checks for changes.
        let content = file.chain(io::repeat(0)).take(metadata.len());
        self.builder.append_data(&mut header, name, content)
    }

    pub fn finish(self) -> Result<()> {
        let flushed = self.builder.into_inner().and_then(|mut it| it.flush());
        flushed.map_err(Error::reading)
    }
}
