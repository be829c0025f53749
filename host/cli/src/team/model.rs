//! A team file once it has been checked.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cohab::{Gate, Limit, Limits};

use super::outcome::Reports;
use super::task::Task;
use super::template::Template;

/// A team file, read and checked as far as it can be without its programs.
pub struct Team {
    pub(super) path: PathBuf,
    /// The directory that its paths start from.
    pub(super) base: PathBuf,
    /// What the file says, without its comments and layout.
    pub(super) content: toml::Table,
    pub(super) limit_overrides: Vec<String>,
    pub(super) sandbox: SandboxSettings,
    pub(super) entries: Vec<Entry>,
    /// An index into `entries`, and where the file names it.
    pub(super) score: Option<(usize, String)>,
}

pub struct SandboxSettings {
    pub workspace: Workspace,
    pub mounts: Vec<Mount>,
    pub env: Vec<(String, Template)>,
    pub allow: Vec<String>,
    pub block: Vec<String>,
    pub gate: Gate,
    pub ca_files: Vec<PathBuf>,
    pub limits: Limits,
    pub programs: Vec<(String, ProgramName)>,
    pub secrets: Vec<Secret>,
}

pub enum Workspace {
    Empty,
    CopyOf(Template),
    InPlace(PathBuf),
}

pub struct Mount {
    pub host: PathBuf,
    pub guest: String,
    pub read_only: bool,
}

pub struct Secret {
    pub name: String,
    pub rules: Vec<String>,
    pub place: String,
}

/// A registered or bundled program's name, or a path.
pub struct ProgramName {
    pub text: String,
    pub place: String,
}

pub struct Entry {
    pub name: String,
    pub program: ProgramName,
    pub args: Vec<Template>,
    pub env: Vec<(String, Template)>,
    pub message: Option<Template>,
    /// Indexes into the team's entries, and where the file names each.
    pub after: Vec<(usize, String)>,
    pub secrets: Vec<String>,
    pub fork: bool,
    /// Copied into its fork.
    pub files: Option<Template>,
}

impl Entry {
    pub fn texts(&self) -> impl Iterator<Item = &Template> {
        let env = self.env.iter().map(|(_, value)| value);
        self.args.iter().chain(env).chain(&self.message)
    }
}

impl Team {
    /// A hash of what the file says and of the program files that it names.
    pub fn digest(&self) -> Result<String> {
        let mut hasher = blake3::Hasher::new();
        serde_json::to_writer(&mut hasher, &(&self.content, &self.limit_overrides))?;
        let registered = self.sandbox.programs.iter().map(|(_, program)| program);
        for program in registered.chain(self.entries.iter().map(|entry| &entry.program)) {
            let path = self.base.join(&program.text);
            if path.is_file() {
                File::open(&path)
                    .and_then(|file| hasher.update_reader(file))
                    .with_context(|| format!("cannot read {}", path.display()))?;
            }
        }
        Ok(hasher.finalize().to_string())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn has_score(&self) -> bool {
        self.score.is_some()
    }

    pub(crate) fn works_in_place(&self) -> bool {
        matches!(self.sandbox.workspace, Workspace::InPlace(_))
    }

    /// How many guests one run may have, in its sandbox and its forks.
    pub(crate) fn most_guests(&self) -> u64 {
        let forks = self.entries.iter().filter(|entry| entry.fork).count() as u64;
        self.sandbox.limits.guests.saturating_mul(1 + forks)
    }

    pub(crate) fn override_limit(&mut self, limit: Limit, text: &str) -> Result<()> {
        self.sandbox.limits.set(limit, text)?;
        self.limit_overrides
            .push(format!("{}={text}", limit.name()));
        Ok(())
    }

    /// Checks that `task` fills in every placeholder, and returns the directories it would copy.
    pub(crate) fn check_task(&self, task: &Task) -> Result<Vec<PathBuf>> {
        let shared = self.sandbox.env.iter().map(|(_, value)| value);
        for template in shared.chain(self.entries.iter().flat_map(Entry::texts)) {
            template.render(task, &Reports::new())?;
        }
        let workspace = match &self.sandbox.workspace {
            Workspace::CopyOf(files) => Some(files),
            Workspace::Empty | Workspace::InPlace(_) => None,
        };
        let forks = self.entries.iter().filter_map(|entry| entry.files.as_ref());
        let copied = workspace.into_iter().chain(forks);
        copied
            .map(|files| self.resolve_files(files, task))
            .collect()
    }

    /// The directory that a `files` names, with links resolved.
    pub(super) fn resolve_files(&self, files: &Template, task: &Task) -> Result<PathBuf> {
        let (text, place) = (files.render(task, &Reports::new())?, &files.place);
        let dir =
            existing_directory(&self.base, &text).with_context(|| format!("{place}: files"))?;
        ensure!(
            files.is_literal() || (dir.starts_with(&self.base) && dir != self.base),
            "{place}: files {text:?} is not under the team file's directory, \
             as a path that comes from a task must be"
        );
        Ok(dir)
    }
}

pub fn existing_directory(base: &Path, path: &str) -> Result<PathBuf> {
    let found = base.join(path).canonicalize();
    let dir = found.with_context(|| format!("cannot open the directory {path:?}"))?;
    ensure!(dir.is_dir(), "{path:?} is not a directory");
    Ok(dir)
}
