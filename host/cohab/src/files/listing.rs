//! Reads a directory a little at a time, with the mounts that are in it.

use rustix::fs::{self, FileType};

use super::dir::Dir;
use super::error::FileResult;
use super::shared::Files;
use super::sys;

pub(crate) struct Listing {
    on_disk: Option<fs::Dir>,
    /// These directories come last, and hide entries on disk that have their names.
    implied: Vec<String>,
}

impl Files {
    pub fn listing(&self, dir: &Dir) -> FileResult<Listing> {
        let open = |handle| fs::Dir::new(sys::open_readable_dir(handle, ".")?);
        let on_disk = dir.handle()?.map(open).transpose()?;
        let mut implied = Vec::new();
        if dir.implied {
            let below = self.volumes.iter().filter_map(|v| v.at.below(&dir.path));
            let names = below.filter_map(|path| path.split_terminator('/').next());
            implied.extend(names.map(str::to_owned));
            implied.sort();
            implied.dedup();
        }
        Ok(Listing { on_disk, implied })
    }
}

impl Listing {
    /// The next name and its type. Bytes that are not UTF-8 become U+FFFD.
    pub fn next_entry(&mut self) -> FileResult<Option<(String, FileType)>> {
        while let Some(dir) = &mut self.on_disk {
            let Some(entry) = dir.read().transpose()? else {
                self.on_disk = None;
                break;
            };
            let name = entry.file_name().to_string_lossy();
            if name == "." || name == ".." || self.implied.iter().any(|hider| *hider == name) {
                continue;
            }
            let file_type = match entry.file_type() {
                FileType::Unknown => match sys::lookup(dir.fd()?, &*name)? {
                    Some(status) => status.file_type,
                    None => FileType::Unknown,
                },
                known => known,
            };
            return Ok(Some((name.into_owned(), file_type)));
        }
        Ok(self.implied.pop().map(|name| (name, FileType::Directory)))
    }
}
