//! A saved image: an OCI layout, or what `docker save` or skopeo wrote, as a directory or archive.

use std::fs::File;
use std::path::Path;

use serde::Deserialize;

use crate::digest::{self, Digest};
use crate::error::{Error, Result, quote};
use crate::image::Image;
use crate::import::{Blob, Importer, Reader};
use crate::lock::if_present;
use crate::manifest::{Descriptor, Manifest, Platform, parse_json, read_json, several_images};
use crate::tar_reader::entry_path;

const DOCKER_INDEX: &str = "manifest.json";
const OCI_INDEX: &str = "index.json";
/// A saved image has at least one of these.
pub(crate) const INDEXES: [&str; 2] = [DOCKER_INDEX, OCI_INDEX];

/// The files of a saved image.
pub(crate) trait Files: Sync {
    /// The size and content of the regular file `name`, which holds no `..`.
    fn open(&self, name: &Path) -> Result<Option<(u64, Reader<'_>)>>;
}

/// A directory, by its real path.
pub(crate) struct Directory<'a>(pub &'a Path);

impl Files for Directory<'_> {
    fn open(&self, name: &Path) -> Result<Option<(u64, Reader<'_>)>> {
        let path = self.0.join(name);
        let opening = |cause| Error::opening(&path, cause);
        let Some(real) = if_present(path.canonicalize()).map_err(opening)? else {
            return Ok(None);
        };
        let metadata = real.metadata().map_err(opening)?;
        if !real.starts_with(self.0) || !metadata.is_file() {
            let name = quote(name);
            let message = format_args!("{name} is not a regular file within the directory");
            return Err(Error::damaged(message));
        }
        let file = File::open(real).map_err(opening)?;
        Ok(Some((metadata.len(), Box::new(file))))
    }
}

fn require<'a>(files: &'a dyn Files, name: &str) -> Result<(u64, Reader<'a>)> {
    let file = files.open(&entry_path(name.as_bytes())?)?;
    file.ok_or_else(|| Error::damaged(format_args!("{} is missing", quote(name))))
}

pub(crate) fn import(importer: Importer, files: &dyn Files) -> Result<Image> {
    // Prefer Docker's index. Newer Dockers write both, but only theirs says which platforms were
    // saved.
    let Some((_, docker)) = files.open(Path::new(DOCKER_INDEX))? else {
        let index = read_json(require(files, OCI_INDEX)?.1, OCI_INDEX)?;
        return import_by_digests(importer, files, index, "blobs/sha256/");
    };
    let json = read_json(docker, DOCKER_INDEX)?;
    if json.trim_ascii_start().starts_with(b"[") {
        import_docker(importer, files, parse_json(&json, DOCKER_INDEX)?)
    } else {
        // skopeo's `dir:` has a manifest under the same name, with the blobs beside it.
        import_by_digests(importer, files, json, "")
    }
}

fn import_by_digests(
    importer: Importer,
    files: &dyn Files,
    index: Vec<u8>,
    blobs: &str,
) -> Result<Image> {
    let open = |digest: Digest| Ok(require(files, &format!("{blobs}{}", digest.hex()))?.1);
    let fetch = |digest| read_json(open(digest)?, "the manifest");
    let manifest = Manifest::select(index, Platform::runs_here, fetch)?;
    importer.manifest(&manifest, &|blob: &Descriptor| open(blob.digest))
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerImage {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

fn import_docker(importer: Importer, files: &dyn Files, images: Vec<DockerImage>) -> Result<Image> {
    let Some(image) = images.first() else {
        return Err(Error::damaged("it holds no image"));
    };
    if images.iter().any(|other| other.config != image.config) {
        return Err(several_images(images.iter().map(|image| {
            let tag = image.repo_tags.iter().flatten().next();
            tag.unwrap_or(&image.config).as_str()
        })));
    }
    let what = "the configuration";
    let config = read_json(require(files, &image.config)?.1, what)?;
    // Every writer names this file after its digest, though none of them promises to.
    let stem = Path::new(&image.config).file_stem().unwrap_or_default();
    let stem = stem.to_string_lossy();
    if let Some(digest) = Digest::from_hex(stem.trim_start_matches(digest::PREFIX)) {
        digest.verify(Digest::of(&config), what)?;
    }
    let blobs = image.layers.iter().flatten().map(|name| {
        Ok(Blob {
            size: require(files, name)?.0,
            digest: None,
            open: Box::new(move || Ok(require(files, name)?.1)),
        })
    });
    importer.image(&config, &blobs.collect::<Result<Vec<_>>>()?)
}
