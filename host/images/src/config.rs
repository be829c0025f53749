//! An image's configuration, as the OCI image specification defines it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::limits;
use crate::manifest::{Platform, parse_json};

/// The label that is `false` on an image that may not run native code. As a label it is covered by
/// the digest, and survives every tool that copies images.
pub(crate) const NATIVE_LABEL: &str = "cohab.native";
/// The label that is [`HOST_BASE`] on an image whose layers lie over the machine's own programs.
/// No such image is imported, since only an owner may choose `host`.
pub(crate) const BASE_LABEL: &str = "cohab.base";
pub(crate) const HOST_BASE: &str = "host";

/// What Docker gives an image that sets no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug)]
pub(crate) struct Config {
    pub platform: Platform,
    pub env: Vec<(String, String)>,
    pub working_dir: Option<String>,
    pub user: Option<String>,
    pub native: bool,
    pub is_over_host: bool,
    /// The digests of the layers' tar streams, lowest first.
    pub diff_ids: Vec<Digest>,
}

#[derive(Deserialize)]
struct Document {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
    config: Option<Settings>,
    rootfs: RootFs,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Settings {
    env: Option<Vec<String>>,
    working_dir: Option<String>,
    user: Option<String>,
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<Digest>>,
}

impl Config {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let document: Document = parse_json(json, "the configuration")?;
        let settings = document.config.unwrap_or_default();
        let diff_ids = document.rootfs.diff_ids.unwrap_or_default();
        check_layer_count(diff_ids.len())?;
        let env = settings.env.unwrap_or_default();
        let texts = env.iter().chain(&settings.working_dir);
        if texts.chain(&settings.user).any(|text| text.contains('\0')) {
            return Err(Error::damaged("its Env, WorkingDir or User holds a NUL"));
        }
        let labels = settings.labels.unwrap_or_default();
        let working_dir = settings.working_dir.filter(|dir| !dir.is_empty());
        Ok(Self {
            platform: Platform {
                os: document.os,
                architecture: document.architecture,
                variant: None,
            },
            env: variables(&env),
            working_dir: working_dir.map(|dir| format!("/{}", dir.trim_start_matches('/'))),
            user: settings.user.filter(|user| !user.is_empty()),
            native: labels.get(NATIVE_LABEL).is_none_or(|value| value == "true"),
            is_over_host: labels.get(BASE_LABEL).is_some_and(|it| it == HOST_BASE),
            diff_ids,
        })
    }

    /// The configuration of a bare root filesystem, which has one layer and no settings.
    pub fn for_root_filesystem(diff_id: Digest) -> Vec<u8> {
        Self::document(&json!({}), &[diff_id])
    }

    /// The configuration of an image that has no layers, and one label.
    pub fn with_label(name: &str, value: &str) -> Vec<u8> {
        Self::document(&json!({ "Labels": { name: value } }), &[])
    }

    pub fn document(settings: &Value, diff_ids: &[Digest]) -> Vec<u8> {
        let platform = Platform::this_machine();
        let config = json!({
            "architecture": platform.architecture,
            "config": settings,
            "os": platform.os,
            "rootfs": { "diff_ids": diff_ids, "type": "layers" },
        });
        config.to_string().into_bytes()
    }
}

pub(crate) fn check_layer_count(count: usize) -> Result<()> {
    let limit = limits::LAYERS;
    if count > limit {
        let message = format_args!("it has {count} layers, and the limit is {limit}");
        return Err(Error::limit(message));
    }
    Ok(())
}

/// The last value of a name wins, and an item without `=` sets nothing.
fn variables(env: &[String]) -> Vec<(String, String)> {
    let mut values = BTreeMap::from([("PATH", DEFAULT_PATH)]);
    values.extend(env.iter().filter_map(|pair| pair.split_once('=')));
    values.remove("");
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    values.into_iter().map(owned).collect()
}
