//! A tar file, which holds either a saved image or a root filesystem.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use tar::EntryType;

use crate::compression::{BUFFER_BYTES, decompress, is_compressed};
use crate::error::{Error, InStore, Result};
use crate::image::Image;
use crate::import::{Importer, Reader};
use crate::layer::unpack::unpack;
use crate::limits;
use crate::local::saved::{self, Files};
use crate::tar_reader::{HeaderGuard, copy_to_store, entry_path};

/// The most members that are indexed. A saved image has only a few files for each layer.
const MAX_MEMBERS: usize = 20_000;
const MAX_LINKS: usize = 8;

pub(crate) fn import(importer: Importer, path: &Path) -> Result<Image> {
    let Importer { layout, job } = importer;
    let opening = |cause| Error::opening(path, cause);
    let mut file = File::open(path).map_err(opening)?;
    if is_compressed(Section::whole(&file)?)? {
        // The index of a saved image comes last, so the archive must be seekable.
        let staging = layout.stage()?;
        let plain = tempfile::tempfile_in(staging.path()).in_store(staging.path())?;
        let compressed = Section::whole(&file)?;
        job.expect(compressed.size);
        let stream = decompress(job.track(compressed))?;
        copy_to_store(stream, &plain, staging.path(), &mut vec![0; BUFFER_BYTES])?;
        file = plain;
    }
    file.rewind().map_err(opening)?;
    let archive = Archive::index(importer, &file)?;
    let holds = |name: &&str| archive.members.contains_key(Path::new(name));
    if !archive.is_system && saved::INDEXES.iter().any(holds) {
        return saved::import(importer, &archive);
    }
    let whole = Section::whole(&file)?;
    job.expect(whole.size);
    let (layer, diff_id) = unpack(layout, job, job.track(whole))?;
    importer.root_filesystem(layer, diff_id)
}

enum Member {
    File {
        offset: u64,
        size: u64,
    },
    /// `docker save` and skopeo link the copies of a layer to its first.
    Link(PathBuf),
}

struct Archive<'a> {
    file: &'a File,
    members: HashMap<PathBuf, Member>,
    /// Whether it has a `bin` or a `usr`, as no saved image does.
    is_system: bool,
}

impl<'a> Archive<'a> {
    fn index(importer: Importer, file: &'a File) -> Result<Self> {
        let (mut members, mut is_system) = (HashMap::new(), false);
        let guard = HeaderGuard::default();
        let mut archive = guard.archive(file);
        let mut entries = archive.entries_with_seek().map_err(Error::reading)?;
        while let Some(entry) = guard.next(&mut entries)? {
            importer.job.check()?;
            let path = entry_path(&entry.path_bytes())?;
            is_system |= path.starts_with("bin") || path.starts_with("usr");
            let target = || entry.link_name().ok().flatten().unwrap_or_default();
            let member = match entry.header().entry_type() {
                _ if members.len() >= MAX_MEMBERS => continue,
                EntryType::Regular => Member::File {
                    offset: entry.raw_file_position(),
                    size: entry.size(),
                },
                _ if target().as_os_str().len() > limits::PATH_BYTES => continue,
                EntryType::Link => Member::Link(normalize(&target())),
                EntryType::Symlink => Member::Link(normalize(&path.join("..").join(target()))),
                _ => continue,
            };
            members.insert(path, member);
        }
        if guard.was_cut_short() {
            return Err(Error::damaged("the archive is empty or cut short"));
        }
        Ok(Self {
            file,
            members,
            is_system,
        })
    }
}

/// Resolves `..` in a link's target, by its spelling. The result only ever names a member.
fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => _ = normal.pop(),
            _ => {}
        }
    }
    normal
}

impl Files for Archive<'_> {
    fn open(&self, name: &Path) -> Result<Option<(u64, Reader<'_>)>> {
        let mut name = name;
        for _ in 0..MAX_LINKS {
            match self.members.get(name) {
                None => break,
                Some(Member::Link(target)) => name = target,
                Some(&Member::File { offset, size }) => {
                    let file = self.file;
                    return Ok(Some((size, Box::new(Section { file, offset, size }))));
                }
            }
        }
        Ok(None)
    }
}

/// Reads part of a file without moving its position, so that several threads can share it.
struct Section<'a> {
    file: &'a File,
    offset: u64,
    size: u64,
}

impl<'a> Section<'a> {
    fn whole(file: &'a File) -> Result<Self> {
        let (offset, size) = (0, file.metadata().map_err(Error::reading)?.len());
        Ok(Self { file, offset, size })
    }
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = usize::try_from(self.size).map_or(buffer.len(), |it| it.min(buffer.len()));
        let count = self.file.read_at(&mut buffer[..most], self.offset)?;
        self.offset += count as u64;
        self.size -= count as u64;
        Ok(count)
    }
}
