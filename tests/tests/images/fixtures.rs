//! Layers and images, made byte by byte so that they can be wrong.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::home::Home;

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
pub const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
pub const MTIME: u64 = 1_700_000_000;
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

pub fn hex(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex(bytes))
}

/// Bytes that do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

/// A tar stream, with no check on what goes into it.
pub struct Tar {
    builder: tar::Builder<Vec<u8>>,
    owner: u64,
}

impl Tar {
    pub fn new() -> Self {
        let builder = tar::Builder::new(Vec::new());
        Self { builder, owner: 0 }
    }

    /// Sets the user and group of the entries that follow.
    pub fn owner(self, owner: u64) -> Self {
        Self { owner, ..self }
    }

    /// Sets an extension on the next entry.
    pub fn pax(mut self, key: &str, value: impl AsRef<[u8]>) -> Self {
        self.builder
            .append_pax_extensions([(key, value.as_ref())])
            .unwrap();
        self
    }

    pub fn entry(mut self, kind: EntryType, name: &str, mode: u32, data: &[u8]) -> Self {
        if name.len() > 100 {
            self = self.pax("path", name);
        }
        let is_link = matches!(kind, EntryType::Link | EntryType::Symlink);
        let (target, data) = if is_link {
            (data, &[][..])
        } else {
            (&[][..], data)
        };
        let mut header = Header::new_gnu();
        let name = &name.as_bytes()[..name.len().min(100)];
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(data.len() as u64);
        header.set_uid(self.owner);
        header.set_gid(self.owner);
        header.set_mtime(MTIME);
        header.set_cksum();
        self.builder.append(&header, data).unwrap();
        self
    }

    pub fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.entry(EntryType::Regular, name, 0o644, content.as_ref())
    }

    /// Empty files, by names with spaces between them.
    pub fn files(self, names: &str) -> Self {
        names.split(' ').fold(self, |tar, name| tar.file(name, ""))
    }

    pub fn dir(self, name: &str, mode: u32) -> Self {
        self.entry(EntryType::Directory, name, mode, b"")
    }

    pub fn symlink(self, name: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, name, 0o777, target.as_bytes())
    }

    pub fn hard_link(self, name: &str, target: &str) -> Self {
        self.entry(EntryType::Link, name, 0o644, target.as_bytes())
    }

    pub fn bytes(self) -> Vec<u8> {
        self.builder.into_inner().unwrap()
    }
}

pub struct TestImage {
    pub config: Value,
    pub layers: Vec<Vec<u8>>,
}

impl TestImage {
    pub fn new(layers: impl IntoIterator<Item = Tar>) -> Self {
        let layers: Vec<_> = layers.into_iter().map(Tar::bytes).collect();
        let diff_ids: Vec<_> = layers.iter().map(digest).collect();
        let config = json!({
            "architecture": ARCHITECTURE,
            "os": "linux",
            "config": {},
            "rootfs": { "type": "layers", "diff_ids": diff_ids },
        });
        Self { config, layers }
    }

    /// A base that all such images share, and `version` in a file of a second layer.
    pub fn versioned(version: &str) -> Self {
        let base = Tar::new().files("bin/sh etc/old");
        Self::new([
            base,
            Tar::new().file("version", version).files("etc/.wh.old"),
        ])
    }

    /// One layer, with a mebibyte in the file `noise`.
    pub fn large() -> Self {
        Self::new([Tar::new().file("noise", noise(1 << 20))])
    }

    pub fn digest(&self) -> String {
        digest(self.config.to_string())
    }

    /// As `docker save` wrote it before version 25. Copies of a layer are links to the first.
    pub fn docker_archive(&self) -> Vec<u8> {
        let config = format!("{}.json", hex(self.config.to_string()));
        let mut tar = Tar::new().file(&config, self.config.to_string());
        let name = |index| format!("{index}/layer.tar");
        for (index, layer) in self.layers.iter().enumerate() {
            tar = match self.layers[..index].iter().position(|it| it == layer) {
                Some(first) => tar.symlink(&name(index), &format!("../{}", name(first))),
                None => tar.file(&name(index), layer),
            };
        }
        let layers: Vec<_> = (0..self.layers.len()).map(name).collect();
        let manifest = json!([{ "Config": config, "RepoTags": ["test:1"], "Layers": layers }]);
        tar.file("manifest.json", manifest.to_string()).bytes()
    }

    /// Writes it as the only image of an OCI layout.
    pub fn write_layout(&self, home: &Home, directory: &str) {
        let layout = OciLayout { home, directory };
        layout.finish([layout.image(self)]);
    }
}

pub struct OciLayout<'a> {
    pub home: &'a Home,
    pub directory: &'a str,
}

impl OciLayout<'_> {
    /// Writes a blob, and returns its descriptor.
    pub fn blob(&self, media_type: &str, content: impl AsRef<[u8]>) -> Value {
        let content = content.as_ref();
        let path = format!("{}/blobs/sha256/{}", self.directory, hex(content));
        self.home.write(&path, content);
        json!({ "mediaType": media_type, "digest": digest(content), "size": content.len() })
    }

    pub fn manifest(&self, config: Value, layers: Vec<Value>) -> Value {
        let manifest = json!({ "schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers });
        self.blob(MANIFEST, manifest.to_string())
    }

    pub fn image(&self, image: &TestImage) -> Value {
        let layers = image.layers.iter().map(|layer| self.blob(LAYER, layer));
        self.manifest(
            self.blob(CONFIG, image.config.to_string()),
            layers.collect(),
        )
    }

    /// An index with an image for each `ARCHITECTURE[/VARIANT]`, which is also its version.
    pub fn platforms(&self, platforms: &[&str]) -> Value {
        let entry = |platform: &&str| {
            let (architecture, variant) = platform.split_once('/').unwrap_or((platform, ""));
            let mut image = TestImage::versioned(platform);
            image.config["architecture"] = architecture.into();
            let mut entry = self.image(&image);
            entry["platform"] = json!({ "os": "linux", "architecture": architecture });
            if !variant.is_empty() {
                entry["platform"]["variant"] = variant.into();
            }
            entry
        };
        self.blob(INDEX, index(platforms.iter().map(entry)))
    }

    pub fn finish(&self, entries: impl IntoIterator<Item = Value>) {
        let path = |name| format!("{}/{name}", self.directory);
        self.home
            .write(&path("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#);
        self.home.write(&path("index.json"), index(entries));
    }
}

fn index(entries: impl IntoIterator<Item = Value>) -> String {
    let entries = Value::from_iter(entries);
    json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": entries }).to_string()
}

/// The content of a file in the image's highest layer that has it.
pub fn read(image: &cohab_images::Image, name: &str) -> String {
    let mut layers = image.layers().iter().rev();
    let found = layers.find_map(|layer| std::fs::read_to_string(layer.join(name)).ok());
    found.unwrap()
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(
    result: cohab_images::Result<T>,
    kind: cohab_images::ErrorKind,
    part: &str,
) {
    let error = result.expect_err(part);
    assert!(
        error.to_string().contains(part),
        "{part:?} is not in: {error}"
    );
    assert_eq!(error.kind(), kind, "{error}");
}
