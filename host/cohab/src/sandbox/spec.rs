//! A sandbox's settings as data.
//!
//! Flags, team files and Python all fill in a [`SandboxSpec`]. Its serialised form is the
//! `[sandbox]` table of a team file, so a field that is added here is a key there.

use std::fmt;
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::limits_spec::LimitsSpec;
use crate::limits::Limits;
use crate::network::Gate;

/// Everything that describes a sandbox, as data that can be stored or sent. Give it to
/// [`SandboxBuilder::spec`](crate::SandboxBuilder::spec), whose `create` reports any mistake.
///
/// ```
/// let json = r#"{"env": {"LANG": "C"}, "network": {"allow": ["example.com"]}}"#;
/// let mut spec: cohab::SandboxSpec = serde_json::from_str(json)?;
/// spec.limits.set(cohab::Limit::Timeout, "30s")?;
///
/// assert_eq!(spec.network.allow, ["example.com"]);
/// assert_eq!(spec.effective_limits().timeout.as_secs(), 30);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table of sandbox settings"
)]
#[non_exhaustive]
pub struct SandboxSpec {
    /// A directory that is copied into a new workspace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<PathBuf>,
    /// A directory that is the workspace, in place. It excludes `files`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dir: Option<PathBuf>,
    /// Further directories, in place.
    pub mounts: Vec<MountSpec>,
    /// Variables for every guest. The last value of a name counts.
    #[serde(with = "pairs")]
    pub env: Vec<(String, String)>,
    /// What guests may reach.
    pub network: NetworkSpec,
    /// The limits that differ from the defaults.
    pub limits: LimitsSpec,
    /// What guests may launch: a name for each path or bundled program.
    #[serde(with = "pairs")]
    pub programs: Vec<(String, String)>,
    /// What launches may be granted. Only their names and rules are serialised.
    #[serde(with = "secrets")]
    pub secrets: Vec<SecretSpec>,
    /// The image whose files the sandbox starts from, and whose programs it runs: `host`, a
    /// directory or an archive, a registry's reference, or the digest of a stored image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Whether events also hold arguments, messages and conversations with models.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub log_content: bool,
}

impl SandboxSpec {
    /// The limits that the sandbox would have: those in [`limits`](Self::limits), over the defaults.
    pub fn effective_limits(&self) -> Limits {
        self.limits.over(match self.image {
            Some(_) => Limits::default_with_image(),
            None => Limits::default(),
        })
    }
}

/// A host directory that guests see in place.
///
/// ```
/// let mut spec = cohab::SandboxSpec::default();
/// spec.mounts.push(cohab::MountSpec::new("data", "/data").read_only(true));
/// assert!(spec.mounts[0].read_only);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `host` and `guest`")]
#[non_exhaustive]
pub struct MountSpec {
    /// The host's directory.
    pub host: PathBuf,
    /// The absolute path at which guests see it.
    pub guest: String,
    /// Whether guests are kept from changing it.
    #[serde(default)]
    pub read_only: bool,
}

impl MountSpec {
    /// A writable mount of `host` at `guest`.
    pub fn new(host: impl Into<PathBuf>, guest: impl Into<String>) -> Self {
        Self {
            host: host.into(),
            guest: guest.into(),
            read_only: false,
        }
    }

    /// Sets whether guests are kept from changing it.
    #[must_use]
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }
}

/// A sandbox's network policy, and whom it trusts. The default is no network.
///
/// ```
/// let network: cohab::NetworkSpec = serde_json::from_str(r#"{"gate": "per-agent", "ca": "ca.pem"}"#)?;
/// assert_eq!(network.gate, cohab::Gate::PerAgent);
/// assert_eq!(network.ca, [std::path::Path::new("ca.pem")]);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { allow = [\"example.com\"] }"
)]
#[non_exhaustive]
pub struct NetworkSpec {
    /// Rules for what guests may reach.
    pub allow: Vec<String>,
    /// Rules for what they may not, whatever is allowed.
    pub block: Vec<String>,
    /// How guests share restricted access.
    #[serde(with = "gate")]
    pub gate: Gate,
    /// PEM files of certificates to trust, beside the system's.
    #[serde(deserialize_with = "one_or_many")]
    pub ca: Vec<PathBuf>,
    /// The HTTP proxy through which the host reaches destinations: a URL, or `env` for the host's
    /// `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
}

/// A secret, and where it may be sent. Its value is never serialised or printed, so a
/// specification that was read needs [`set_value`](Self::set_value) for each.
///
/// ```
/// let mut secret = cohab::SecretSpec::new("API_KEY", ["api.example.com"]);
/// secret.set_value("hunter2");
/// let mut spec = cohab::SandboxSpec::default();
/// spec.secrets.push(secret);
///
/// assert!(!serde_json::to_string(&spec)?.contains("hunter2"));
/// assert!(!format!("{spec:?}").contains("hunter2"));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct SecretSpec {
    /// The variable in which a guest finds its placeholder.
    pub name: String,
    /// Rules for where it may be sent.
    pub rules: Vec<String>,
    pub(super) value: Option<String>,
}

impl SecretSpec {
    /// A secret that has no value yet.
    pub fn new(
        name: impl Into<String>,
        rules: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            name: name.into(),
            rules: rules.into_iter().map(Into::into).collect(),
            value: None,
        }
    }

    /// Gives it the value that the host sends in place of the placeholder.
    pub fn set_value(&mut self, value: impl Into<String>) {
        self.value = Some(value.into());
    }
}

impl fmt::Debug for SecretSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretSpec")
            .field("name", &self.name)
            .field("rules", &self.rules)
            .finish_non_exhaustive()
    }
}

fn one_or_many<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path or a list of paths")]
    enum Paths {
        One(PathBuf),
        Many(Vec<PathBuf>),
    }
    Ok(match Paths::deserialize(input)? {
        Paths::One(path) => vec![path],
        Paths::Many(paths) => paths,
    })
}

/// Names and values, as a map.
mod pairs {
    use super::{Deserialize, Deserializer, IndexMap, Serialize, Serializer};

    pub fn serialize<S: Serializer>(pairs: &[(String, String)], to: S) -> Result<S::Ok, S::Error> {
        let pairs = pairs.iter().map(|(name, value)| (name, value));
        pairs.collect::<IndexMap<_, _>>().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        input: D,
    ) -> Result<Vec<(String, String)>, D::Error> {
        IndexMap::<String, String>::deserialize(input).map(Vec::from_iter)
    }
}

/// Secrets, as a map from each name to its rules.
mod secrets {
    use super::{Deserialize, Deserializer, IndexMap, SecretSpec, Serialize, Serializer};

    pub fn serialize<S: Serializer>(secrets: &[SecretSpec], to: S) -> Result<S::Ok, S::Error> {
        let mut rules = IndexMap::<_, Vec<_>>::new();
        for secret in secrets {
            rules.entry(&secret.name).or_default().extend(&secret.rules);
        }
        rules.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<SecretSpec>, D::Error> {
        let rules = IndexMap::<String, Vec<String>>::deserialize(input)?.into_iter();
        Ok(rules
            .map(|(name, rules)| SecretSpec::new(name, rules))
            .collect())
    }
}

/// A gate, as its name.
mod gate {
    use super::{Deserialize, Deserializer, Gate, Serializer};

    pub fn serialize<S: Serializer>(gate: &Gate, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(gate)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Gate, D::Error> {
        let name = String::deserialize(input)?;
        name.parse().map_err(serde::de::Error::custom)
    }
}
