//! Removing images, and the layers that no image needs.
//!
//! A lease protects an image, and an image's record protects its layers. An import locks each
//! layer until the record exists, and the image until it has a name. So whatever is found unneeded
//! after it has been locked exclusively can go.

use std::collections::HashSet;

use crate::component::{self, is_component};
use crate::digest::{self, Digest};
use crate::error::{Error, ErrorKind, Result, quote};
use crate::image::Record;
use crate::layer::listing::Listing;
use crate::layout::{Area, Layout};
use crate::lock::Lock;
use crate::names::Name;
use crate::source::Source;

const MIN_DIGEST_PREFIX: usize = 6;
/// The most locks held at once, since each is an open file.
const LOCKS_AT_ONCE: usize = 64;

/// What was removed from the store.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// # let store = cohab_images::Store::new(directory.path());
/// let removed = store.prune().await?;
/// println!("freed {} bytes", removed.bytes);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Removed {
    /// The references and paths that were forgotten.
    pub names: Vec<String>,
    /// The images and components that were deleted.
    pub digests: Vec<Digest>,
    /// The size of the files that were deleted.
    pub bytes: u64,
}

/// Forgets a name, and deletes its image unless it has another name. Given a digest, deletes the
/// image with all its names.
pub(crate) fn remove(layout: &Layout, value: &str) -> Result<Removed> {
    let names = Name::all(layout)?;
    let wanted = stored_name(value);
    let named = names
        .iter()
        .find(|it| wanted.as_ref().is_ok_and(|name| it.name == *name));
    let (area, digest) = match named {
        Some(name) if is_component(&name.name) => (Area::Components, name.digest),
        Some(name) => (Area::Images, name.digest),
        None => find_by_prefix(layout, value)?.ok_or_else(|| {
            let message = format_args!("{} is not in the store", quote(value));
            Error::new(ErrorKind::NotFound, message)
        })?,
    };
    let mut cleanup = Cleanup::new(layout);
    let all: Vec<_> = names.iter().filter(|name| name.digest == digest).collect();
    let visible = all.iter().filter(|name| name.is_visible()).count();
    if let Some(name) = named.filter(|_| visible > 1) {
        cleanup.forget(name)?;
        return Ok(cleanup.removed);
    }
    let path = layout.path(area, digest);
    match Lock::try_exclusive(&path)? {
        Some(lock) => cleanup.delete(area, digest, lock)?,
        None if path.exists() => {
            let message = format_args!("{} is in use by a live sandbox", quote(value));
            return Err(Error::new(ErrorKind::InUse, message));
        }
        None => {}
    }
    all.into_iter().try_for_each(|name| cleanup.forget(name))?;
    cleanup.finish()
}

/// The name under which `value` would have been stored.
fn stored_name(value: &str) -> Result<String> {
    if is_component(value) {
        return Ok(format!("{}{}", component::SCHEME, component::parse(value)?));
    }
    Ok(match value.parse()? {
        // The file may be gone by now, while its directory is still there.
        Source::Path(path) => {
            let beside = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
            let real = path.canonicalize().ok().or_else(beside);
            real.unwrap_or(path).display().to_string()
        }
        other => other.to_string(),
    })
}

fn find_by_prefix(layout: &Layout, value: &str) -> Result<Option<(Area, Digest)>> {
    let prefix = value.strip_prefix(digest::PREFIX).unwrap_or(value);
    let mut found = Vec::new();
    for area in [Area::Images, Area::Components] {
        let fits = |it: &Digest| prefix.len() >= MIN_DIGEST_PREFIX && it.hex().starts_with(prefix);
        let digests = layout.digests(area)?.into_iter();
        found.extend(digests.filter(fits).map(|digest| (area, digest)));
    }
    if found.len() > 1 {
        let message = format_args!("several digests start with {prefix}; give more digits");
        return Err(Error::invalid(message));
    }
    Ok(found.pop())
}

/// Deletes what no process uses and, unless `all`, has no name that is still good.
pub(crate) fn prune(layout: &Layout, all: bool) -> Result<Removed> {
    let mut cleanup = Cleanup::new(layout);
    for name in Name::all(layout)? {
        if name.has_lapsed(layout) {
            cleanup.forget(&name)?;
        }
    }
    for area in [Area::Images, Area::Components] {
        for digests in layout.digests(area)?.chunks(LOCKS_AT_ONCE) {
            let locked = cleanup.lock_all(area, digests)?;
            let names = Name::all(layout)?;
            let named: HashSet<_> = names.iter().map(|name| name.digest).collect();
            let doomed = locked
                .into_iter()
                .filter(|(it, _)| all || !named.contains(it));
            let mut withdrawn = Vec::new();
            for (digest, lock) in doomed.collect::<Vec<_>>() {
                withdrawn.push(digest);
                cleanup.delete(area, digest, lock)?;
            }
            for name in names.iter().filter(|name| withdrawn.contains(&name.digest)) {
                cleanup.forget(name)?;
            }
        }
    }
    cleanup.finish()
}

struct Cleanup<'a> {
    layout: &'a Layout,
    removed: Removed,
}

impl<'a> Cleanup<'a> {
    fn new(layout: &'a Layout) -> Self {
        let removed = Removed::default();
        Self { layout, removed }
    }

    fn forget(&mut self, name: &Name) -> Result<()> {
        if name.is_visible() {
            self.removed.names.push(name.shown().to_owned());
        }
        name.delete(self.layout)
    }

    /// Locks those of `digests` that nobody holds.
    fn lock_all(&self, area: Area, digests: &[Digest]) -> Result<Vec<(Digest, Lock)>> {
        let mut locked = Vec::new();
        for &digest in digests {
            let lock = Lock::try_exclusive(&self.layout.path(area, digest))?;
            locked.extend(lock.map(|lock| (digest, lock)));
        }
        Ok(locked)
    }

    /// Deletes an image's record or a component.
    fn delete(&mut self, area: Area, digest: Digest, lock: Lock) -> Result<()> {
        if area == Area::Components {
            let file = component::path(self.layout, digest).metadata();
            self.removed.bytes += file.map_or(0, |file| file.len());
        }
        self.removed.digests.push(digest);
        let path = self.layout.path(area, digest);
        self.layout.withdraw(&path, lock).map(drop)
    }

    /// Deletes the layers that no image names, and what dead processes left.
    fn finish(mut self) -> Result<Removed> {
        let needed = self.needed_layers()?;
        let mut unneeded = self.layout.digests(Area::Layers)?;
        unneeded.retain(|layer| !needed.contains(layer));
        for layers in unneeded.chunks(LOCKS_AT_ONCE) {
            let locked = self.lock_all(Area::Layers, layers)?;
            let needed = self.needed_layers()?;
            // Deleting is slow, so it waits until none of these layers is locked any more.
            let mut withdrawn = Vec::new();
            for (layer, lock) in locked.into_iter().filter(|(it, _)| !needed.contains(it)) {
                let path = self.layout.path(Area::Layers, layer);
                self.removed.bytes += Listing::read(&path).map_or(0, |listing| listing.bytes);
                withdrawn.push(self.layout.withdraw(&path, lock)?);
            }
        }
        self.layout.sweep()?;
        Ok(self.removed)
    }

    fn needed_layers(&self) -> Result<HashSet<Digest>> {
        let mut needed = HashSet::new();
        for digest in self.layout.digests(Area::Images)? {
            let record = Record::read(&self.layout.path(Area::Images, digest))?;
            needed.extend(record.into_iter().flat_map(|record| record.diff_ids));
        }
        Ok(needed)
    }
}
