//! The files that are taken from the agent's sandbox: for the user, and for a separate verifier.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cohab::{FileKind, View};
use globset::{Glob, GlobSet, GlobSetBuilder};
use walkdir::WalkDir;

use super::config::WrittenArtifact;
use crate::error::lost_write;

/// The directory that is collected from every task.
pub const DIRECTORY: &str = "/logs/artifacts";

#[derive(Clone, Debug)]
pub struct Artifact {
    source: String,
    /// Its place among the rollout's artifacts.
    copy: PathBuf,
    exclude: GlobSet,
}

impl Artifact {
    pub fn all(written: &[WrittenArtifact]) -> Result<Vec<Self>> {
        let each = written.iter().map(|artifact| match artifact {
            WrittenArtifact::Path(source) => Self::new(source, None, &[]),
            WrittenArtifact::Table {
                source,
                destination,
                exclude,
                ..
            } => Self::new(source, destination.as_deref(), exclude),
        });
        let mut all = each.collect::<Result<Vec<_>>>().context("artifacts")?;
        if !all.iter().any(|it| Path::new(&it.source) == DIRECTORY) {
            all.insert(0, Self::new(DIRECTORY, None, &[])?);
        }
        // Outermost first, so that of two that overlap, the one that contains the other is saved.
        all.sort_by_key(|artifact| artifact.copy.components().count());
        Ok(all)
    }

    fn new(source: &str, destination: Option<&str>, exclude: &[String]) -> Result<Self> {
        let copy = Path::new(destination.filter(|it| !it.is_empty()).unwrap_or(source));
        let mut parts = copy.components().chain(Path::new(source).components());
        ensure!(
            !parts.any(|part| part == Component::ParentDir),
            "a path cannot hold `..`, as that of {source:?} does"
        );
        let names = copy
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        let mut patterns = GlobSetBuilder::new();
        for pattern in exclude {
            // As for `tar --exclude`, a pattern may start at any name in the path.
            let pattern = pattern.trim_end_matches('/');
            patterns.add(match pattern.strip_prefix("./") {
                Some(anchored) => Glob::new(anchored)?,
                None => Glob::new(&format!("**/{pattern}"))?,
            });
        }
        Ok(Self {
            source: source.to_owned(),
            copy: names.collect(),
            exclude: patterns.build()?,
        })
    }

    /// The same, with a relative source taken from the working directory `base`.
    fn under(&self, base: &str) -> Self {
        let source = Path::new(base).join(&self.source);
        let source = source.to_string_lossy().into();
        Self {
            source,
            ..self.clone()
        }
    }

    /// Returns whether the artifact was copied. A missing, empty or unreadable one is left for the
    /// tests to judge.
    async fn save(&self, view: &View, directory: &Path) -> Result<bool> {
        let copy = directory.join(&self.copy);
        let is_directory = match view.metadata(&self.source).await {
            Ok(found) => found.kind == FileKind::Directory,
            Err(error) => return unless_infrastructure(error),
        };
        if self.source == DIRECTORY && view.list(DIRECTORY).await.is_ok_and(|it| it.is_empty()) {
            return Ok(false);
        }
        let parent = copy.parent().unwrap_or(directory);
        fs::create_dir_all(parent).map_err(|cause| lost_write(parent, "", cause))?;
        let copied = view.copy_out(&self.source, &copy).await;
        if is_directory && !self.exclude.is_empty() && copy.exists() {
            let exclude = self.exclude.clone();
            tokio::task::spawn_blocking(move || remove_matches(&copy, &exclude)).await??;
        }
        copied.map_or_else(unless_infrastructure, |()| Ok(true))
    }
}

fn unless_infrastructure(error: cohab::Error) -> Result<bool> {
    if error.is_infrastructure() {
        return Err(error.into());
    }
    Ok(false)
}

fn remove_matches(root: &Path, exclude: &GlobSet) -> Result<()> {
    let mut entries = WalkDir::new(root).min_depth(1).into_iter();
    while let Some(entry) = entries.next().transpose()? {
        if !exclude.is_match(entry.path().strip_prefix(root)?) {
            continue;
        }
        if entry.file_type().is_dir() {
            entries.skip_current_dir();
            fs::remove_dir_all(entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// Copies the artifacts that exist into `directory`, and returns those.
pub async fn save(
    all: &[Artifact],
    view: &View,
    base: &str,
    directory: &Path,
) -> Result<Vec<Artifact>> {
    let mut saved = Vec::new();
    for artifact in all.iter().map(|artifact| artifact.under(base)) {
        // Never copy into an earlier copy, which may contain links that the agent made.
        let overlaps = |other: &Artifact| {
            other.copy.starts_with(&artifact.copy) || artifact.copy.starts_with(&other.copy)
        };
        if !saved.iter().any(overlaps) && artifact.save(view, directory).await? {
            saved.push(artifact);
        }
    }
    Ok(saved)
}

/// Puts saved artifacts where they were, in another sandbox. A directory there is emptied first.
pub async fn restore(saved: &[Artifact], view: &View, directory: &Path) -> cohab::Result<()> {
    for Artifact { source, copy, .. } in saved {
        let copy = directory.join(copy);
        if copy.is_dir() {
            view.create_dir(source).await?;
            for entry in view.list(source).await? {
                view.remove(format!("{source}/{}", entry.name)).await?;
            }
        } else if let Some((parent, _)) = source.rsplit_once('/') {
            view.create_dir(format!("{parent}/")).await?;
        }
        view.copy_in(copy, source).await?;
    }
    Ok(())
}
