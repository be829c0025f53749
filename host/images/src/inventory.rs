//! What the store holds.

use std::collections::HashMap;
use std::fs;
use std::time::SystemTime;

use crate::component;
use crate::digest::Digest;
use crate::error::{InStore, Result};
use crate::image::Record;
use crate::layout::{Area, Layout};
use crate::lock::{Lock, if_present};
use crate::names::{Name, Origin};

/// An image or a component in the store.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// # let store = cohab_images::Store::new(directory.path());
/// for item in store.list().await? {
///     println!("{} {:?}", item.digest, item.names);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// An image's digest, or that of a component's file.
    pub digest: Digest,
    /// The references and paths that last resolved to it, sorted.
    pub names: Vec<String>,
    /// Whether it is the cached result of a set-up or of a step of a build.
    pub cached: bool,
    /// Whether it is a component.
    pub component: bool,
    /// The size of its files, with the layers that it shares.
    pub bytes: u64,
    /// When it entered the store.
    pub added: SystemTime,
    /// Whether any process holds a lease on it.
    pub in_use: bool,
}

/// Newest first.
pub(crate) fn list(layout: &Layout) -> Result<Vec<Item>> {
    let mut names = HashMap::<_, Vec<_>>::new();
    for name in Name::all(layout)? {
        names.entry(name.digest).or_default().push(name);
    }
    let mut items = Vec::new();
    for area in [Area::Images, Area::Components] {
        for digest in layout.digests(area)? {
            let path = layout.path(area, digest);
            let Some(metadata) = if_present(fs::metadata(&path)).in_store(&path)? else {
                continue;
            };
            let component = area == Area::Components;
            // A damaged item is still listed, so that it can be removed.
            let bytes = if component {
                let file = fs::metadata(component::path(layout, digest));
                file.map_or(0, |it| it.len())
            } else {
                Record::read(&path).ok().flatten().map_or(0, |it| it.bytes)
            };
            let all = names.remove(&digest).unwrap_or_default();
            let visible = all.iter().filter(|name| name.is_visible());
            let mut names: Vec<_> = visible.map(|name| name.shown().to_owned()).collect();
            names.sort();
            items.push(Item {
                digest,
                names,
                cached: all.iter().any(|it| matches!(it.origin, Origin::Cached(_))),
                component,
                bytes,
                added: metadata.modified().in_store(&path)?,
                in_use: Lock::try_exclusive(&path)?.is_none(),
            });
        }
    }
    items.sort_by_key(|item| std::cmp::Reverse((item.added, item.digest)));
    Ok(items)
}
