//! The output directory: its layout, its lock, and the check that it belongs to a batch.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::error::{self, lost_write};

/// The version of `batch.json` and of each result line.
pub const FORMAT_VERSION: u32 = 1;
/// The file of a batch that has a line for each rollout with a result.
pub const RESULTS: &str = "results.jsonl";
/// The file of a batch that has a line for each rollout of the latest run that met an
/// infrastructure error. Those have no result, and run again on resume.
pub const INFRASTRUCTURE_ERRORS: &str = "infrastructure-errors.jsonl";
/// The file of a batch that holds a copy of its tasks.
pub const TASKS: &str = "batch-tasks.jsonl";
pub const EVENTS: &str = "events";
pub const WORKSPACES: &str = "workspaces";
pub const DIFFS: &str = "diffs";
pub const ARTIFACTS: &str = "artifacts";
const MANIFEST: &str = "batch.json";

/// A batch's `batch.json`, which records the team and the tasks that its results belong to.
///
/// ```
/// # use cohab_teams::{Ledger, Manifest, Team};
/// let out = tempfile::tempdir()?;
/// let team = Team::parse("agents.a.program = 'sh'", "team.toml".as_ref())?;
/// Ledger::open(&team, None, out.path(), 4)?;
/// assert_eq!(Manifest::read(out.path())?.unwrap().repeat, 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of the format.
    pub version: u32,
    /// The team file's path, as it was given.
    pub team: String,
    /// Its [`digest`](crate::Team::digest).
    pub team_digest: String,
    /// How many tasks there are.
    pub tasks: u64,
    /// How many rollouts each task has.
    pub repeat: u32,
    /// The digest of each image, from when the batch first needed it.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub images: IndexMap<String, String>,
    /// The id of each Harbor task that the latest run skipped, and why.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub skipped: IndexMap<String, String>,
}

impl Manifest {
    /// The manifest of the batch in `directory`, if it has one.
    ///
    /// # Errors
    /// If it is damaged, or of a newer format.
    pub fn read(directory: &Path) -> error::Result<Option<Self>> {
        Ok(Self::read_file(directory)?)
    }

    fn read_file(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(MANIFEST);
        let shown = path.display();
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text.with_context(|| format!("cannot read {shown}"))?,
        };
        let manifest: Manifest = serde_json::from_slice(&text)
            .with_context(|| format!("{shown} is damaged or not cohab's; give another --out"))?;
        ensure!(
            manifest.version == FORMAT_VERSION,
            "{shown} has format version {}, which needs a newer cohab",
            manifest.version
        );
        Ok(Some(manifest))
    }
}

/// An output directory that this process alone may write.
#[derive(Debug)]
pub struct Directory {
    path: PathBuf,
    /// Carries the lock, which the system releases however the process ends.
    pub results: File,
}

impl Directory {
    /// Creates and locks the directory, and returns the manifest of an earlier run.
    pub fn claim(path: &Path) -> Result<(Self, Option<Manifest>)> {
        let shown = path.display();
        fs::create_dir_all(path).with_context(|| format!("cannot create the directory {shown}"))?;
        let results = path.join(RESULTS);
        let opened = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&results);
        let results = opened.with_context(|| cannot_write(&results))?;
        match results.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("another run holds {shown}; wait for it to end, or give another --out")
            }
            Err(TryLockError::Error(error)) => bail!("cannot lock {shown}: {error}"),
        }
        let directory = Self {
            path: path.to_owned(),
            results,
        };
        let manifest = Manifest::read(path)?;
        if manifest.is_none() {
            directory.refuse_foreign_files()?;
        }
        Ok((directory, manifest))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Refuses a directory that already has any of the names that a batch replaces and deletes.
    fn refuse_foreign_files(&self) -> Result<()> {
        let has_results = self.results.metadata()?.len() > 0;
        let exists = |name: &&str| self.path.join(name).symlink_metadata().is_ok();
        let found = [
            TASKS,
            EVENTS,
            WORKSPACES,
            DIFFS,
            ARTIFACTS,
            INFRASTRUCTURE_ERRORS,
        ]
        .into_iter()
        .find(exists);
        if let Some(name) = has_results.then_some(RESULTS).or(found) {
            bail!(
                "{} holds `{name}` but no {MANIFEST}, so it is not a batch's; give another --out",
                self.path.display()
            );
        }
        Ok(())
    }

    /// The manifest goes first, since it marks the directory as a batch's.
    pub fn begin(&self, manifest: &Manifest, tasks: &File) -> Result<()> {
        self.write_manifest(manifest)?;
        self.replace(TASKS, tasks)?;
        // Delete the last run's infrastructure errors, since those rollouts are about to run again.
        let errors = self.path.join(INFRASTRUCTURE_ERRORS);
        match fs::remove_file(&errors) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| cannot_write(&errors)),
        }
    }

    /// The lines of the last run's infrastructure errors, until this run begins.
    pub fn infrastructure_errors(&self) -> impl Iterator<Item = String> {
        let file = File::open(self.path.join(INFRASTRUCTURE_ERRORS));
        let lines = file
            .into_iter()
            .flat_map(|it| io::BufReader::new(it).lines());
        lines.map_while(io::Result::ok)
    }

    pub fn write_manifest(&self, manifest: &Manifest) -> Result<()> {
        let json = serde_json::to_string_pretty(manifest)? + "\n";
        self.replace(MANIFEST, json.as_bytes())
    }

    pub fn append_infrastructure_error(&self, line: &str) -> error::Result<()> {
        let path = self.path.join(INFRASTRUCTURE_ERRORS);
        let file = File::options().append(true).create(true).open(&path);
        file.and_then(|mut file| file.write_all(line.as_bytes()))
            .map_err(|cause| lost_write(&path, "", cause))
    }

    /// Replaces a file atomically, so that a crash leaves either the old file or the new one.
    fn replace(&self, name: &str, mut content: impl Read) -> Result<()> {
        let (path, draft) = (self.path.join(name), self.path.join(format!(".{name}.new")));
        let written = File::create(&draft).and_then(|mut file| {
            io::copy(&mut content, &mut file)?;
            file.sync_data()?;
            fs::rename(&draft, &path)
        });
        written.with_context(|| cannot_write(&path))
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
