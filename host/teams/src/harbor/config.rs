//! `task.toml` as it is written. The keys and their defaults are those of Harbor 0.26, schema 1.4.

use std::time::Duration;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;

pub type Variables = IndexMap<String, String>;
/// The keys of a table that cohab does not read.
type Others = IndexMap<String, IgnoredAny>;

/// Keys that only describe a task, or that matter only together with an unsupported key.
const DESCRIPTIVE: [&str; 6] = [
    "version",
    "schema_version",
    "task",
    "source",
    "multi_step_reward_strategy",
    "gpu_types",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub metadata: toml::Table,
    pub agent: Agent,
    pub verifier: Verifier,
    pub environment: Environment,
    pub solution: Solution,
    pub artifacts: Vec<WrittenArtifact>,
    steps: Vec<IgnoredAny>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub timeout_sec: Option<Seconds>,
    pub user: Option<User>,
    pub network_mode: Option<NetworkMode>,
    pub allowed_hosts: Option<Vec<String>>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Verifier {
    pub timeout_sec: Option<Seconds>,
    pub env: Variables,
    pub user: Option<User>,
    pub network_mode: Option<NetworkMode>,
    pub allowed_hosts: Option<Vec<String>>,
    pub environment_mode: Option<EnvironmentMode>,
    pub environment: Option<Environment>,
    pub collect: Vec<Collect>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Environment {
    pub build_timeout_sec: Option<Seconds>,
    pub docker_image: Option<String>,
    pub cpus: Option<Number>,
    pub memory_mb: Option<Number>,
    pub storage_mb: Option<Number>,
    /// The older spellings, such as `2G`.
    pub memory: Option<String>,
    pub storage: Option<String>,
    pub network_mode: Option<NetworkMode>,
    pub allowed_hosts: Option<Vec<String>>,
    pub allow_internet: Option<bool>,
    pub env: Variables,
    pub healthcheck: Option<Healthcheck>,
    pub workdir: Option<String>,
    os: Option<String>,
    gpus: Option<Number>,
    tpu: Option<IgnoredAny>,
    mcp_servers: Vec<IgnoredAny>,
    skills_dir: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Solution {
    pub env: Variables,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Healthcheck {
    pub command: String,
    #[serde(default = "seconds::<5>")]
    pub interval_sec: Seconds,
    #[serde(default = "seconds::<30>")]
    pub timeout_sec: Seconds,
    #[serde(default = "seconds::<0>")]
    pub start_period_sec: Seconds,
    #[serde(default = "seconds::<5>")]
    pub start_interval_sec: Seconds,
    #[serde(default = "three")]
    pub retries: u32,
    #[serde(flatten)]
    others: Others,
}

/// A command that saves state to files, between the agent and the verifier.
#[derive(Clone, Debug, Deserialize)]
pub struct Collect {
    pub command: String,
    #[serde(default = "seconds::<60>")]
    pub timeout_sec: Seconds,
    pub user: Option<User>,
    service: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a path, or a table with a `source`")]
pub enum WrittenArtifact {
    Path(String),
    Table {
        source: String,
        destination: Option<String>,
        #[serde(default)]
        exclude: Vec<String>,
        service: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkMode {
    NoNetwork,
    Public,
    Allowlist,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EnvironmentMode {
    Shared,
    Separate,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a user's name or number")]
pub enum User {
    Name(String),
    Id(u32),
}

impl User {
    pub fn name(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Id(id) => id.to_string(),
        }
    }
}

/// Harbor takes a number in quotes too.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Number(pub f64);

impl TryFrom<toml::Value> for Number {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let number = match value {
            toml::Value::Integer(number) => Some(number as f64),
            toml::Value::Float(number) => Some(number),
            toml::Value::String(text) => text.trim().parse().ok(),
            _ => None,
        };
        number.map(Self).ok_or("expected a number")
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Number")]
pub struct Seconds(pub Duration);

impl Seconds {
    /// As good as no limit, and safe to add to the present time.
    pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);
}

impl TryFrom<Number> for Seconds {
    type Error = &'static str;

    fn try_from(Number(seconds): Number) -> Result<Self, Self::Error> {
        let most = Self::FOREVER.as_secs_f64();
        let duration = Duration::try_from_secs_f64(seconds.clamp(f64::MIN, most));
        duration.map(Self).map_err(|_| "expected 0 or more seconds")
    }
}

fn seconds<const N: u64>() -> Seconds {
    Seconds(Duration::from_secs(N))
}

fn three() -> u32 {
    3
}

impl Config {
    fn environments(&self) -> impl Iterator<Item = &Environment> {
        [&self.environment]
            .into_iter()
            .chain(&self.verifier.environment)
    }

    /// The first key that asks for what cohab does not have.
    pub fn unsupported(&self) -> Option<&'static str> {
        let any = |uses: fn(&Environment) -> bool| self.environments().any(uses);
        let artifacts = self.artifacts.iter().filter_map(|artifact| match artifact {
            WrittenArtifact::Table { service, .. } => service.as_deref(),
            WrittenArtifact::Path(_) => None,
        });
        let hooks = self.verifier.collect.iter();
        let mut services = artifacts.chain(hooks.filter_map(|hook| hook.service.as_deref()));
        let keys = [
            ("steps", !self.steps.is_empty()),
            ("gpus", any(|it| it.gpus.is_some_and(|count| count.0 > 0.0))),
            ("tpu", any(|it| it.tpu.is_some())),
            ("mcp_servers", any(|it| !it.mcp_servers.is_empty())),
            ("skills_dir", any(|it| it.skills_dir.is_some())),
            (
                "os",
                any(|it| it.os.iter().any(|os| !os.eq_ignore_ascii_case("linux"))),
            ),
            ("service", services.any(|service| service.trim() != "main")),
        ];
        keys.into_iter()
            .find_map(|(key, is_used)| is_used.then_some(key))
    }

    /// The keys that Harbor does not know either, and ignores.
    pub fn unknown_keys(&self) -> Vec<String> {
        let mut tables = vec![
            ("", &self.others),
            ("agent.", &self.agent.others),
            ("verifier.", &self.verifier.others),
            ("solution.", &self.solution.others),
        ];
        for environment in self.environments() {
            tables.push(("environment.", &environment.others));
            let healthcheck = environment.healthcheck.iter();
            tables.extend(healthcheck.map(|it| ("environment.healthcheck.", &it.others)));
        }
        let hooks = self.verifier.collect.iter();
        tables.extend(hooks.map(|hook| ("verifier.collect.", &hook.others)));
        let keys = tables.into_iter().flat_map(|(table, others)| {
            let keys = others
                .keys()
                .filter(|key| !DESCRIPTIVE.contains(&key.as_str()));
            keys.map(move |key| format!("{table}{key}"))
        });
        keys.collect()
    }
}
