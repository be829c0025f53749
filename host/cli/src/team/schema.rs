//! A team file as it is written. Values keep their place, so that errors can give the line.

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

pub type Text = Spanned<String>;
pub type Table<V> = IndexMap<Text, V>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TeamFile {
    pub score: Option<Text>,
    #[serde(default)]
    pub sandbox: Sandbox,
    #[serde(default)]
    pub agents: Table<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table of sandbox settings"
)]
pub struct Sandbox {
    pub files: Option<Text>,
    pub dir: Option<Text>,
    pub mounts: Vec<Mount>,
    pub env: Table<Text>,
    pub network: Network,
    pub limits: Table<Quantity>,
    pub programs: Table<Text>,
    pub secrets: Table<Vec<Text>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `host` and `guest`")]
pub struct Mount {
    pub host: Text,
    pub guest: Text,
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { allow = [\"example.com\"] }"
)]
pub struct Network {
    pub allow: Vec<Text>,
    pub block: Vec<Text>,
    pub gate: Option<Text>,
    pub ca: Option<Paths>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a path or a list of paths")]
pub enum Paths {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a whole number, or text such as \"512MiB\" or \"5m\""
)]
pub enum Quantity {
    Number(i64),
    Text(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `program`")]
pub struct Entry {
    pub program: Text,
    #[serde(default)]
    pub args: Vec<Text>,
    #[serde(default)]
    pub env: Table<Text>,
    pub message: Option<Text>,
    pub requires: Option<Spanned<Requirement>>,
    #[serde(default)]
    pub after: Vec<Text>,
    #[serde(default)]
    pub secrets: Vec<Text>,
    #[serde(default)]
    pub fork: bool,
    pub files: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table such as { allow = [\"example.com\"] }"
)]
pub struct Requirement {
    pub allow: Vec<Text>,
    pub block: Vec<Text>,
}
