//! A team file once it has been checked.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cohab::{Limit, NetworkSpec, SandboxSpec, SecretSpec};
use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::results::EntryResults;
use super::source::Place;
use super::task::Task;
use super::template::Template;
use crate::denials::Denials;
use crate::error;

/// A `network` table that is longer than this is not repeated in a hint.
const LONGEST_HINT: usize = 1000;

/// A team file, read and checked as far as it can be without its programs.
///
/// ```
/// let text = "[agents.solver]\nprogram = 'sh'\n[agents.judge]\nprogram = 'sh'\nafter = ['solver']";
/// let team = cohab_teams::Team::parse(text, "team.toml".as_ref())?;
/// assert!(team.entry_names().eq(["solver", "judge"]));
/// # Ok::<(), cohab_teams::Error>(())
/// ```
pub struct Team {
    pub(super) path: PathBuf,
    /// The directory that its paths start from.
    pub(super) base: PathBuf,
    /// What the file says, without its comments and layout.
    pub(super) content: Box<RawValue>,
    pub(super) limit_overrides: Vec<(Limit, String)>,
    /// Present if it runs Harbor tasks, which bring the image and the score.
    pub(super) harbor: Option<HarborSettings>,
    pub(super) sandbox: SandboxSettings,
    pub(super) setup: Option<Setup>,
    pub(super) entries: Vec<Entry>,
    pub(super) score: Option<EntryRef>,
}

/// What the user says about a run of Harbor tasks, beside the team file.
///
/// ```
/// let mut settings = cohab_teams::HarborSettings::default();
/// settings.oracle = true;
/// settings.variables.insert("SEED".into(), "7".into());
/// ```
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct HarborSettings {
    /// Whether each task's solution runs in place of the entries.
    pub oracle: bool,
    /// The values for `${NAME}` in a task's variables. A task gets no other of the host's.
    pub variables: IndexMap<String, String>,
}

impl fmt::Debug for HarborSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HarborSettings")
            .field("oracle", &self.oracle)
            .finish_non_exhaustive()
    }
}

/// `[sandbox]`, with what depends on the task or the host taken out of the specification.
pub struct SandboxSettings {
    /// Its paths are absolute, and its secrets have no values.
    pub spec: SandboxSpec,
    pub image: Option<Template>,
    pub files: Option<Template>,
    pub env: Vec<(String, Template)>,
    pub programs: IndexMap<String, ProgramName>,
    /// One for each of the specification's secrets.
    pub secret_places: Vec<Place>,
    pub network_as_written: NetworkSpec,
}

/// `[setup]`. Its paths are absolute, and its secrets have no values.
pub struct Setup {
    pub run: Template,
    pub network: NetworkSpec,
    pub secrets: Vec<SecretSpec>,
    pub timeout: Option<String>,
}

/// A registered or bundled program's name, or a path.
pub struct ProgramName {
    pub text: String,
    pub place: Place,
}

/// A mention of an entry.
pub struct EntryRef {
    /// The entry's position in the team.
    pub index: usize,
    pub place: Place,
}

pub struct Entry {
    pub name: String,
    pub program: ProgramName,
    pub args: Vec<Template>,
    pub env: Vec<(String, Template)>,
    pub message: Option<Template>,
    pub after: Vec<EntryRef>,
    pub secrets: Vec<String>,
    pub fork: bool,
    /// Copied into its fork.
    pub files: Option<Template>,
    pub user: Option<String>,
}

/// Whether an owner's name for a program can mean a file of the host. With an image, any path that
/// does not end in `.wasm` is the sandbox's.
pub fn names_a_host_file(name: &str, has_image: bool) -> bool {
    !has_image || name.ends_with(".wasm")
}

impl Entry {
    pub fn texts(&self) -> impl Iterator<Item = &Template> {
        let env = self.env.iter().map(|(_, value)| value);
        self.args.iter().chain(env).chain(&self.message)
    }
}

impl Team {
    /// A hash of what the file says and of the program files that it names.
    ///
    /// # Errors
    /// If one of those cannot be read.
    pub fn digest(&self) -> error::Result<String> {
        let mut hasher = blake3::Hasher::new();
        let overrides = self.limit_overrides.iter();
        let overrides = overrides.map(|(limit, text)| format!("{}={text}", limit.name()));
        serde_json::to_writer(&mut hasher, &(&self.content, Vec::from_iter(overrides)))
            .context("cannot hash the team")?;
        if let Some(harbor) = &self.harbor {
            hasher.update(if harbor.oracle { b"oracle" } else { b"harbor" });
        }
        let registered = self.sandbox.programs.values();
        let named = self.entries.iter().map(|entry| &entry.program);
        let named = named.filter(|program| names_a_host_file(&program.text, self.has_image()));
        for program in registered.chain(named) {
            let path = self.base.join(&program.text);
            if path.is_file() {
                File::open(&path)
                    .and_then(|file| hasher.update_reader(file))
                    .with_context(|| format!("cannot read {}", path.display()))?;
            }
        }
        Ok(hasher.finalize().to_string())
    }

    /// The names under `[agents]`, in the file's order.
    pub fn entry_names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| &*entry.name)
    }

    /// How many guests one run may have, in its sandbox and its forks.
    pub fn most_guests(&self) -> u64 {
        let forks = self.entries.iter().filter(|entry| entry.fork).count() as u64;
        let each = self.sandbox.spec.effective_limits().guests;
        each.saturating_mul(1 + forks)
    }

    /// Sets a limit in place of the file's. That changes the [`digest`](Self::digest).
    ///
    /// # Errors
    /// If `text` does not suit the limit.
    pub fn override_limit(&mut self, limit: Limit, text: &str) -> error::Result<()> {
        self.sandbox.spec.limits.set(limit, text)?;
        self.limit_overrides.push((limit, text.to_owned()));
        Ok(())
    }

    /// Sends the sandbox's and the set-up's traffic through `proxy`. That belongs to the machine
    /// and not to the team, so the [`digest`](Self::digest) stays.
    pub fn override_proxy(&mut self, proxy: &str) {
        let of_setup = self.setup.as_mut().map(|setup| &mut setup.network);
        for network in of_setup.into_iter().chain([&mut self.sandbox.spec.network]) {
            network.proxy = Some(proxy.into());
        }
    }

    /// Has events also hold arguments, messages and conversations with models.
    pub fn log_content(&mut self) {
        self.sandbox.spec.log_content = true;
    }

    /// Explains denials with the line that the team file would need.
    pub fn denials(&self) -> Denials {
        let network = self.sandbox.network_as_written.clone();
        Denials::new(move |rule| {
            let mut network = network.clone();
            network.allow.push(rule.to_owned());
            match inline_table(&network) {
                // A proxy's URL may hold a password.
                Some(table) if table.len() <= LONGEST_HINT && network.proxy.is_none() => {
                    format!("set under [sandbox]: network = {table}")
                }
                _ => format!("add {rule:?} to `network.allow` under [sandbox]"),
            }
        })
    }

    /// Checks that `task` fills in every placeholder, and returns the directories it would copy.
    ///
    /// # Errors
    /// If a field or a directory is missing, or the directory is not below the team file's.
    pub fn check_task(&self, task: &Task) -> error::Result<Vec<PathBuf>> {
        for template in self.texts() {
            template.check(task)?;
        }
        self.copied()
            .map(|files| Ok(self.resolve_files(files, task)?))
            .collect()
    }

    /// Every template but those of `files`.
    fn texts(&self) -> impl Iterator<Item = &Template> {
        let shared = self.sandbox.env.iter().map(|(_, value)| value);
        let shared = shared.chain(&self.sandbox.image);
        let shared = shared.chain(self.setup.iter().map(|setup| &setup.run));
        shared.chain(self.entries.iter().flat_map(Entry::texts))
    }

    fn copied(&self) -> impl Iterator<Item = &Template> {
        let forks = self.entries.iter().filter_map(|entry| entry.files.as_ref());
        self.sandbox.files.iter().chain(forks)
    }

    /// The fields that are used if a task has them, and where.
    pub(crate) fn optional_fields(&self) -> impl Iterator<Item = (&str, String)> {
        self.texts().chain(self.copied()).flat_map(|template| {
            let names = template.optional_fields();
            names.map(|name| (name, template.place.to_string()))
        })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn base(&self) -> &Path {
        &self.base
    }

    pub(crate) fn harbor(&self) -> Option<&HarborSettings> {
        self.harbor.as_ref()
    }

    pub(crate) fn network(&self) -> &NetworkSpec {
        &self.sandbox.spec.network
    }

    pub(crate) fn mounted_directories(&self) -> impl Iterator<Item = &PathBuf> {
        self.sandbox.spec.mounts.iter().map(|mount| &mount.host)
    }

    pub(crate) fn limit_overrides(&self) -> &[(Limit, String)] {
        &self.limit_overrides
    }

    pub(crate) fn overrides_timeout(&self) -> bool {
        let mut overrides = self.limit_overrides.iter();
        overrides.any(|(limit, _)| *limit == Limit::Timeout)
    }

    pub(crate) fn has_image(&self) -> bool {
        self.sandbox.image.is_some() || self.harbor.is_some()
    }

    pub(crate) fn has_setup(&self) -> bool {
        self.setup.is_some()
    }

    pub(crate) fn has_score(&self) -> bool {
        self.score.is_some() || self.harbor.is_some()
    }

    pub(crate) fn works_in_place(&self) -> bool {
        self.sandbox.spec.dir.is_some()
    }

    /// The directory that a `files` names, with links resolved.
    pub(super) fn resolve_files(&self, files: &Template, task: &Task) -> Result<PathBuf> {
        let (text, place) = (files.render(task, &EntryResults::new())?, &files.place);
        let dir = existing_directory(&self.base, text.as_ref())
            .with_context(|| format!("{place}: files"))?;
        ensure!(
            files.is_literal() || (dir.starts_with(&self.base) && dir != self.base),
            "{place}: files {text:?} is not under the team file's directory, \
             as a path that comes from a task must be"
        );
        Ok(dir)
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Team").field(&self.path).finish()
    }
}

/// `network` as TOML, without the keys that have their default values.
fn inline_table(network: &NetworkSpec) -> Option<String> {
    let defaults = toml::Table::try_from(NetworkSpec::default()).ok()?;
    let mut table = toml::Table::try_from(network).ok()?;
    table.retain(|key, value| defaults.get(key) != Some(value));
    Some(toml::Value::Table(table).to_string())
}

pub fn existing_directory(base: &Path, path: &Path) -> Result<PathBuf> {
    let found = base.join(path).canonicalize();
    let dir = found.with_context(|| format!("cannot open the directory {path:?}"))?;
    ensure!(dir.is_dir(), "{path:?} is not a directory");
    Ok(dir)
}
