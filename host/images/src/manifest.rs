//! Manifests and indexes, and the choice of a platform. Registries and OCI layouts share them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::Read;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::digest::Digest;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;

const MAX_NESTED_INDEXES: usize = 4;
pub(crate) const NAME_ANNOTATION: &str = "org.opencontainers.image.ref.name";
const IMAGE_CONFIGS: [&str; 2] = [
    "application/vnd.oci.image.config.v1+json",
    "application/vnd.docker.container.image.v1+json",
];

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    #[serde(default)]
    pub media_type: String,
    pub digest: Digest,
    pub size: u64,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Platform {
    #[serde(default)]
    pub os: String,
    #[serde(default)]
    pub architecture: String,
    pub variant: Option<String>,
}

/// This machine's processor, by the name that images have for it, such as `amd64`.
pub fn architecture() -> String {
    Platform::this_machine().architecture
}

impl Platform {
    pub fn this_machine() -> Self {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64le",
            "loongarch64" => "loong64",
            same => same,
        };
        Self {
            os: "linux".to_owned(),
            architecture: architecture.to_owned(),
            variant: None,
        }
    }

    /// A field that is left out fits any machine.
    pub fn runs_here(&self) -> bool {
        let here = Self::this_machine();
        let fits = |field: &str, ours: &str| field.is_empty() || field == ours;
        fits(&self.os, &here.os) && fits(&self.architecture, &here.architecture)
    }

    pub fn is_wasm(&self) -> bool {
        self.architecture == "wasm"
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os, self.architecture)
    }
}

pub(crate) struct Manifest {
    pub config: Descriptor,
    pub layers: Vec<Descriptor>,
}

/// A manifest or an index.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

impl Manifest {
    /// Follows indexes from the document `json` to the manifest for a `wanted` platform.
    pub fn select(
        mut json: Vec<u8>,
        wanted: fn(&Platform) -> bool,
        fetch: impl Fn(Digest) -> Result<Vec<u8>>,
    ) -> Result<Self> {
        for _ in 0..=MAX_NESTED_INDEXES {
            let document: Document = parse_json(&json, "the manifest")?;
            if let Some(config) = document.config {
                let layers = document.layers.unwrap_or_default();
                return Ok(Self { config, layers });
            }
            let entries = document.manifests.ok_or_else(|| {
                Error::invalid("the manifest is neither OCI's nor Docker's version 2, schema 2")
            })?;
            let digest = choose(&entries, wanted)?;
            json = fetch(digest)?;
            digest.verify(Digest::of(&json), "the manifest")?;
        }
        let message = format_args!("its indexes nest more than {MAX_NESTED_INDEXES} deep");
        Err(Error::limit(message))
    }

    pub fn require_image(&self) -> Result<()> {
        let found = self.config.media_type.as_str();
        if IMAGE_CONFIGS.contains(&found) {
            return Ok(());
        }
        let message = format_args!("it is not a container image: its type is {found}");
        Err(Error::invalid(message))
    }
}

fn choose(entries: &[Descriptor], wanted: fn(&Platform) -> bool) -> Result<Digest> {
    let fits = |entry: &&Descriptor| entry.platform.as_ref().is_none_or(wanted);
    let fitting: Vec<_> = entries.iter().filter(fits).collect();

    // Named entries are the tags of a layout. Refuse several, since picking one would be arbitrary.
    let named = fitting.iter().filter_map(|entry| {
        let name = entry.annotations.as_ref()?.get(NAME_ANNOTATION)?;
        Some((entry.digest, name.as_str()))
    });
    let named: BTreeMap<_, _> = named.collect();
    let names: BTreeSet<_> = named.into_values().collect();
    if names.len() > 1 {
        return Err(several_images(names));
    }

    // The lowest variant, such as amd64 before amd64/v3, runs on every processor of its kind.
    let rank = |entry: &&Descriptor| {
        let variant = entry.platform.as_ref().map(|it| it.variant.clone());
        (variant.is_none(), variant)
    };
    let best = fitting.into_iter().min_by_key(rank);
    best.map(|entry| entry.digest).ok_or_else(|| {
        let platforms = entries.iter().filter_map(|entry| entry.platform.as_ref());
        let platforms: Vec<_> = platforms.map(Platform::to_string).collect();
        let message = format!(
            "it has nothing for this platform; it lists [{}]",
            platforms.join(", ")
        );
        Error::new(ErrorKind::NotFound, message)
    })
}

pub(crate) fn several_images<'a>(names: impl IntoIterator<Item = &'a str>) -> Error {
    let names = Vec::from_iter(names).join(", ");
    Error::invalid(format_args!(
        "it holds several images; save the one you want by itself. They are: {names}"
    ))
}

/// Reads a whole JSON document, up to the limit.
pub(crate) fn read_json(reader: impl Read, what: &str) -> Result<Vec<u8>> {
    let mut json = Vec::new();
    let mut reader = reader.take(limits::JSON_BYTES + 1);
    reader.read_to_end(&mut json).map_err(Error::reading)?;
    if reader.limit() == 0 {
        let limit = limits::JSON_BYTES >> 20;
        let message = format_args!("{what} is larger than the limit of {limit} MiB");
        return Err(Error::limit(message));
    }
    Ok(json)
}

pub(crate) fn parse_json<T: DeserializeOwned>(json: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|cause| Error::damaged(format_args!("{what} is malformed: {cause}")))
}
