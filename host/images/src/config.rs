//! An image's configuration, as the OCI image specification defines it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::json;

use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::limits;
use crate::manifest::{Platform, parse_json};

/// The label that is `false` on an image that may not run native code. As a label it is covered by
/// the digest, and survives every tool that copies images.
const NATIVE_LABEL: &str = "cohab.native";

/// What Docker gives an image that sets no `PATH`.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug)]
pub(crate) struct Config {
    pub platform: Platform,
    pub env: Vec<(String, String)>,
    pub working_dir: Option<String>,
    pub user: Option<String>,
    pub native: bool,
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
        if diff_ids.len() > limits::LAYERS {
            let (count, limit) = (diff_ids.len(), limits::LAYERS);
            let message = format_args!("it has {count} layers, and the limit is {limit}");
            return Err(Error::limit(message));
        }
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
            diff_ids,
        })
    }

    /// The configuration of a bare root filesystem, which has one layer and no settings.
    pub fn for_root_filesystem(diff_id: Digest) -> Vec<u8> {
        let platform = Platform::this_machine();
        let config = json!({
            "architecture": platform.architecture,
            "config": {},
            "os": platform.os,
            "rootfs": { "diff_ids": [diff_id], "type": "layers" },
        });
        config.to_string().into_bytes()
    }
}

/// The last value of a name wins, and an item without `=` sets nothing.
fn variables(env: &[String]) -> Vec<(String, String)> {
    let mut values = BTreeMap::from([("PATH", DEFAULT_PATH)]);
    values.extend(env.iter().filter_map(|pair| pair.split_once('=')));
    values.remove("");
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    values.into_iter().map(owned).collect()
}
