//! A team file as it is written. Values keep their place, so that errors can give the line.

use cohab::{NetworkSpec, SandboxSpec};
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
    pub sandbox: SandboxSpec,
    pub setup: Option<Setup>,
    #[serde(default)]
    pub agents: Table<Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `run`")]
pub struct Setup {
    pub run: Text,
    #[serde(default)]
    pub network: NetworkSpec,
    #[serde(default)]
    pub secrets: IndexMap<String, Vec<String>>,
    pub timeout: Option<Text>,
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
    pub user: Option<Text>,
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
