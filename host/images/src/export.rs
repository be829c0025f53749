//! Gives an image back as it entered the store: the same configuration and the same tar streams.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use oci_client::manifest as media;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::compression::BUFFER_BYTES;
use crate::digest::{Digest, Hashing};
use crate::error::{Error, ErrorKind, InStore, Result, quote};
use crate::image::Image;
use crate::job::Job;
use crate::layer::skeleton::Replay;
use crate::layout::{Area, Layout};
use crate::manifest::NAME_ANNOTATION;
use crate::reference::{Reference, Version};
use crate::registry::repository::Repository;
use crate::tar_reader::copy_to_store;

pub(crate) struct Exporter<'a> {
    layout: &'a Layout,
    job: &'a Job,
    image: &'a Image,
    config: Vec<u8>,
}

impl<'a> Exporter<'a> {
    pub fn new(layout: &'a Layout, job: &'a Job, image: &'a Image) -> Result<Self> {
        if image.is_over_host() {
            let why = "it was made from `host`, and lacks this machine's programs";
            return Err(Error::invalid(why));
        }
        job.expect(image.bytes());
        Ok(Self {
            layout,
            job,
            image,
            config: image.config_json()?,
        })
    }

    /// Writes an OCI archive, which appears at `path` only once it is whole.
    pub fn save(&self, path: &Path, name: Option<&Reference>) -> Result<()> {
        let failed = |cause: io::Error| {
            cause.downcast().unwrap_or_else(|cause| {
                let message = format_args!("cannot write {}: {cause}", quote(path));
                Error::new(ErrorKind::Store, message)
            })
        };
        // The rename would replace a device or a link, and not write to it.
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            let message = format_args!("{} is not a regular file", quote(path));
            return Err(Error::invalid(message));
        }
        let mut options = tempfile::Builder::new();
        options.permissions(Permissions::from_mode(0o666));
        let file = options.tempfile_in(path.parent().unwrap_or(path));
        let file = file.map_err(failed)?;
        let written = self.write_archive(file.as_file(), name);
        written.map_err(failed)?;
        file.persist(path).map(drop).map_err(|it| failed(it.error))
    }

    fn write_archive(&self, file: &File, name: Option<&Reference>) -> io::Result<()> {
        let mut archive = tar::Builder::new(BufWriter::with_capacity(BUFFER_BYTES, file));
        // An older skopeo sets each entry's owner, and fails on any but its own user.
        let header = |kind, mode| {
            let mut header = Header::new_gnu();
            header.set_entry_type(kind);
            header.set_mode(mode);
            header.set_uid(rustix::process::geteuid().as_raw().into());
            header.set_gid(rustix::process::getegid().as_raw().into());
            header.set_mtime(0);
            header.set_size(0);
            header
        };
        for path in ["blobs/", "blobs/sha256/"] {
            archive.append_data(&mut header(EntryType::Directory, 0o755), path, io::empty())?;
        }
        let mut add = |path: &str, content: &mut dyn Read| {
            let mut header = header(EntryType::Regular, 0o644);
            let mut entry = archive.append_writer(&mut header, path)?;
            let size = io::copy(content, &mut entry)?;
            entry.finish().map(|()| size)
        };
        let blob = |digest: &Digest| format!("blobs/sha256/{}", digest.hex());
        let manifest = self.manifest(|diff_id, stream| {
            let size = add(&blob(&diff_id), stream)?;
            Ok(descriptor(media::IMAGE_LAYER_MEDIA_TYPE, diff_id, size))
        })?;
        let (digest, size) = (Digest::of(&manifest), manifest.len() as u64);
        let mut listed = descriptor(media::OCI_IMAGE_MEDIA_TYPE, digest, size);
        let name = name.filter(|name| matches!(name.version, Version::Tag(_)));
        let names = Vec::from_iter(name.map(Reference::to_string));
        if let Some(name) = names.first() {
            listed["annotations"] = json!({ NAME_ANNOTATION: name });
        }
        let index = json!({ "schemaVersion": 2, "manifests": [listed] });
        // An older Docker loads only an archive that has its own kind of index too.
        let (config, layers) = (blob(self.image.digest()), self.image.diff_ids());
        let layers = Vec::from_iter(layers.iter().map(blob));
        let docker = json!([{ "Config": config, "RepoTags": names, "Layers": layers }]);
        add(&config, &mut &self.config[..])?;
        add(&blob(&digest), &mut manifest.as_bytes())?;
        for (path, document) in [
            ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
            ("index.json", index),
            ("manifest.json", docker),
        ] {
            add(path, &mut document.to_string().as_bytes())?;
        }
        archive.into_inner()?.flush()
    }

    /// Sends the blobs that the registry lacks, and then the manifest. Returns the manifest's
    /// digest.
    pub fn push(&self, repository: &Repository) -> Result<Digest> {
        let staging = self.layout.stage()?;
        let (path, mut buffer) = (staging.path().join("blob"), vec![0; BUFFER_BYTES]);
        let upload = |media_type| -> Result<Value> {
            let mut file = File::open(&path).in_store(&path)?;
            let digest = Hashing::new(&file).finish()?;
            let size = file.stream_position().in_store(&path)?;
            repository.upload(&path, digest)?;
            Ok(descriptor(media_type, digest, size))
        };
        let manifest = self.manifest(|_, stream| {
            let file = File::create(&path).in_store(&path)?;
            let mut gzip = flate2::write::GzEncoder::new(file, flate2::Compression::fast());
            copy_to_store(stream, &mut gzip, &path, &mut buffer)?;
            gzip.finish().in_store(&path)?;
            Ok(upload(media::IMAGE_LAYER_GZIP_MEDIA_TYPE)?)
        });
        let manifest = manifest.map_err(Error::reading)?;
        staging.write("blob", &self.config)?;
        upload(media::IMAGE_CONFIG_MEDIA_TYPE)?;
        repository.upload_manifest(&manifest)?;
        Ok(Digest::of(&manifest))
    }

    /// Has `store` turn each distinct layer's stream into a blob, and lists those in a manifest.
    fn manifest(
        &self,
        mut store: impl FnMut(Digest, &mut dyn Read) -> io::Result<Value>,
    ) -> io::Result<String> {
        let (diff_ids, mut layers) = (self.image.diff_ids(), Vec::<Value>::new());
        for (index, &diff_id) in diff_ids.iter().enumerate() {
            if let Some(same) = diff_ids[..index].iter().position(|it| *it == diff_id) {
                layers.push(layers[same].clone());
                continue;
            }
            let replay = Replay::open(&self.layout.path(Area::Layers, diff_id));
            let replay = replay.map_err(|it| it.context(format_args!("layer {}", index + 1)))?;
            let mut stream = Hashing::new(self.job.track(replay));
            layers.push(store(diff_id, &mut stream)?);
            diff_id.verify(stream.finish()?, "a stored layer")?;
        }
        let (digest, size) = (*self.image.digest(), self.config.len() as u64);
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": media::OCI_IMAGE_MEDIA_TYPE,
            "config": descriptor(media::IMAGE_CONFIG_MEDIA_TYPE, digest, size),
            "layers": layers,
        });
        Ok(manifest.to_string())
    }
}

fn descriptor(media_type: &str, digest: Digest, size: u64) -> Value {
    json!({ "mediaType": media_type, "digest": digest, "size": size })
}
