//! The files of a new layer, at the places where the image's links lead.
//!
//! A later file replaces an earlier one, so nothing is written until all are known.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::access;
use super::files::{Files, ImageFiles, Node, check_count};
use crate::compression::{BUFFER_BYTES, too_large};
use crate::error::{Error, InStore, Result, quote};
use crate::import::Importer;
use crate::layer::listing::{Entry, Kind};
use crate::layer::writer::{Content, FileInfo, Layer, LayerWriter};
use crate::limits;
use crate::tar_reader::copy_to_store;

/// With `host` as the base, the machine's own directories hide what a layer has there.
const HOST_DIRECTORIES: [&str; 5] = ["usr", "bin", "sbin", "lib", "lib64"];

pub(super) struct Plan<'a> {
    importer: Importer<'a>,
    base: ImageFiles,
    files: BTreeMap<PathBuf, (Node, Option<Spooled>)>,
    owner: Option<(u32, u32)>,
    chmod: Option<&'a str>,
    has_changes: bool,
    /// A temporary file for contents that have no file of their own, such as an archive's entries.
    spool: File,
    last_spooled: Spooled,
    buffer: Vec<u8>,
}

/// A file's content in the spool. Files that share one are hard links.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Spooled {
    serial: usize,
    start: u64,
    size: u64,
}

/// The image, with what has been planned so far.
impl Files for Plan<'_> {
    fn node(&self, path: &Path) -> Result<Option<Node>> {
        match self.files.get(path) {
            Some((node, _)) => Ok(Some(node.clone())),
            None => self.base.node(path),
        }
    }
}

impl<'a> Plan<'a> {
    pub fn new(
        importer: Importer<'a>,
        base: ImageFiles,
        chown: Option<&str>,
        chmod: Option<&'a str>,
    ) -> Result<Self> {
        chmod.map(|text| access::mode(text, 0, false)).transpose()?;
        let store = importer.layout.root();
        Ok(Self {
            importer,
            owner: chown.map(|text| access::owner(text, &base)).transpose()?,
            base,
            files: BTreeMap::new(),
            chmod,
            has_changes: false,
            spool: tempfile::tempfile_in(store).in_store(store)?,
            last_spooled: Spooled::default(),
            buffer: vec![0; BUFFER_BYTES],
        })
    }

    /// Makes the directory and its parents unless they exist, and returns where it really is.
    pub fn make_directories(&mut self, path: &Path) -> Result<PathBuf> {
        if self
            .files
            .get(path)
            .is_some_and(|(node, _)| node.is_directory())
        {
            return Ok(path.to_owned());
        }
        let (real, _) = self.resolve(path)?;
        self.refuse_hidden(&real)?;
        for directory in Vec::from_iter(real.ancestors()).into_iter().rev() {
            let node = match self.node(directory)? {
                // An overlay shows the owner and mode of the highest layer's directory.
                Some(node) if node.is_directory() => node,
                Some(_) => return Err(clash(directory, "is not")),
                None => {
                    // A sandbox has /tmp even if its image does not.
                    let mode = if directory == "tmp" { 0o1777 } else { 0o755 };
                    let mut node = new_node(Kind::Directory, mode);
                    (node.entry.uid, node.entry.gid) = self.owner.unwrap_or_default();
                    self.has_changes = true;
                    node
                }
            };
            self.files.insert(directory.to_owned(), (node, None));
        }
        Ok(real)
    }

    fn refuse_hidden(&self, path: &Path) -> Result<()> {
        match HOST_DIRECTORIES.iter().find(|top| path.starts_with(top)) {
            Some(top) if self.base.is_over_host() => Err(Error::invalid(format_args!(
                "with `host`, /{top} is read-only"
            ))),
            _ => Ok(()),
        }
    }

    pub fn spool(&mut self, data: impl Read) -> Result<Spooled> {
        let Importer { layout, job } = self.importer;
        let start = self.last_spooled.start + self.last_spooled.size;
        let data = job.track(data).take(limits::LAYER_BYTES + 1 - start);
        let size = copy_to_store(data, &self.spool, layout.root(), &mut self.buffer)?;
        if start + size > limits::LAYER_BYTES {
            return Err(too_large());
        }
        let serial = self.last_spooled.serial + 1;
        self.last_spooled = Spooled {
            serial,
            start,
            size,
        };
        Ok(self.last_spooled)
    }

    /// Puts `node` at `path`. A file has the content `spooled` unless it has its own.
    pub fn add(&mut self, path: &Path, mut node: Node, spooled: Option<Spooled>) -> Result<()> {
        self.importer.job.check()?;
        let parent = self.make_directories(path.parent().unwrap_or(path))?;
        let real = parent.join(path.file_name().unwrap_or_default());
        self.refuse_hidden(&real)?;
        match (
            self.node(&real)?.map(|it| it.is_directory()),
            node.is_directory(),
        ) {
            (Some(true), false) => return Err(clash(&real, "is")),
            // A directory such as `bin` is merged into the target of the image's link, which stays.
            (Some(false), true) => return self.make_directories(&real).map(drop),
            _ => {}
        }
        let entry = &mut node.entry;
        (entry.uid, entry.gid) = self.owner.unwrap_or((entry.uid, entry.gid));
        if let Some(text) = self.chmod {
            entry.mode = access::mode(text, entry.mode, entry.kind == Kind::Directory)?;
        }
        self.has_changes = true;
        self.files.insert(real, (node, spooled));
        check_count(self.files.len())
    }

    /// The layer, which is empty if the image has all of it already.
    pub fn write(self) -> Result<Layer> {
        let Importer { layout, job } = self.importer;
        let mut writer = LayerWriter::start(layout.root())?;
        let mut first_names = HashMap::new();
        for (path, (node, spooled)) in self.files.iter().filter(|_| self.has_changes) {
            let Entry {
                kind,
                uid,
                gid,
                mode,
                mtime,
                ..
            } = node.entry;
            let (name, info) = (
                Path::new(".").join(path),
                FileInfo {
                    uid,
                    gid,
                    mode,
                    mtime,
                },
            );
            let mut add = |content: Content| writer.add(&name, info, content);
            match (kind, &node.content, spooled) {
                (_, Some(listed), _) => {
                    listed.read(|file| add(Content::File(listed.size, &mut job.track(file))))?;
                }
                (_, _, Some(spooled)) => match *first_names.entry(spooled).or_insert(path) {
                    first if first != path => add(Content::HardLink(first))?,
                    _ => {
                        let start = SeekFrom::Start(spooled.start);
                        (&self.spool).seek(start).in_store(layout.root())?;
                        add(Content::File(spooled.size, &mut job.track(&self.spool)))?;
                    }
                },
                (Kind::Directory, ..) => add(Content::Directory)?,
                (Kind::Symlink, ..) => add(Content::Symlink(&node.link))?,
                (Kind::Fifo, ..) => add(Content::Fifo)?,
                // The store never makes a device.
                (Kind::File | Kind::Device, ..) => {}
            }
        }
        writer.finish()
    }
}

/// A node that root owns, with the current time.
pub(super) fn new_node(kind: Kind, mode: u32) -> Node {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Node::bare(Entry {
        kind,
        mode,
        mtime: (now.as_secs().cast_signed(), 0),
        ..Entry::IMPLIED
    })
}

fn clash(path: &Path, is: &str) -> Error {
    let path = quote(Path::new("/").join(path));
    Error::invalid(format_args!(
        "cannot copy to {path}, which {is} a directory"
    ))
}
