//! WebAssembly components in a registry, in the CNCF's layout: one layer, which is the component.

use std::fs::File;
use std::path::PathBuf;

use crate::compression::BUFFER_BYTES;
use crate::digest::{Digest, Hashing};
use crate::error::{Error, InStore, Result, quote};
use crate::import::Importer;
use crate::layout::{Area, Layout};
use crate::limits;
use crate::lock::Lock;
use crate::manifest::Platform;
use crate::reference::Reference;
use crate::registry::repository::Repository;
use crate::tar_reader::copy_to_store;

pub(crate) const SCHEME: &str = "oci://";
const FILE: &str = "component.wasm";
/// The second type is what tools wrote before the layout was agreed.
const LAYER_TYPES: [&str; 2] = [
    "application/wasm",
    "application/vnd.wasm.content.layer.v1+wasm",
];

/// Whether a program's name is that of a component in a registry.
///
/// ```
/// assert!(cohab_images::is_component("oci://registry.example.com/judge:1"));
/// assert!(!cohab_images::is_component("judge.wasm"));
/// ```
pub fn is_component(name: &str) -> bool {
    name.starts_with(SCHEME)
}

pub(crate) fn parse(name: &str) -> Result<Reference> {
    let reference = name.strip_prefix(SCHEME).ok_or_else(|| {
        Error::invalid(format_args!("{} does not start with {SCHEME}", quote(name)))
    })?;
    reference.parse()
}

pub(crate) fn path(layout: &Layout, digest: Digest) -> PathBuf {
    layout.path(Area::Components, digest).join(FILE)
}

/// Returns the file's digest, and a lock that keeps it in the store until it has a name.
pub(crate) fn pull(importer: Importer, repository: &Repository) -> Result<(Digest, Lock)> {
    let Importer { layout, job } = importer;
    let manifest = repository.manifest(Platform::is_wasm)?;
    let layers = manifest.layers.iter();
    let mut wasm = layers.filter(|layer| LAYER_TYPES.contains(&layer.media_type.as_str()));
    let (Some(layer), None) = (wasm.next(), wasm.next()) else {
        return Err(Error::invalid(
            "it is not a component: expected one layer of type application/wasm",
        ));
    };
    if layer.size > limits::COMPONENT_BYTES {
        let limit = limits::COMPONENT_BYTES >> 30;
        let message = format_args!("it is larger than the limit of {limit} GiB");
        return Err(Error::limit(message));
    }
    let target = layout.path(Area::Components, layer.digest);
    if let Some(lock) = Lock::shared(&target)? {
        return Ok((layer.digest, lock));
    }
    job.expect(layer.size);
    let staging = layout.stage()?;
    let path = staging.path().join(FILE);
    let file = File::create_new(&path).in_store(&path)?;
    let mut stream = Hashing::new(job.track(repository.blob(layer)));
    copy_to_store(&mut stream, file, &path, &mut vec![0; BUFFER_BYTES])?;
    layer.digest.verify(stream.finish()?, "the component")?;
    Ok((layer.digest, staging.publish(&target)?))
}
