//! A team's image: which one a task gets, and which programs are then the sandbox's.

use anyhow::{Context, Result, ensure};
use cohab::Host;
use cohab_images::Source;

use super::model::Team;
use super::results::EntryResults;
use super::task::Task;

/// The image of one run.
#[derive(Clone, Debug)]
pub struct TaskImage {
    /// As the team file has it, with the task filled in. It holds no path of this machine.
    pub name: String,
    pub source: Source,
}

impl Team {
    /// The image that `task` gets. Where a task has a say, it cannot reach the rest of the host.
    pub(crate) fn image(&self, task: &Task) -> Result<Option<TaskImage>> {
        let Some(template) = &self.sandbox.image else {
            return Ok(None);
        };
        let name = template.render(task, &EntryResults::new())?;
        let source = if template.is_literal() {
            Source::parse(&name, &self.base)
        } else {
            Source::parse_confined(&name, &self.base)
        };
        let source = source.with_context(|| format!("{}: image", template.place))?;
        Ok(Some(TaskImage { name, source }))
    }
}

impl TaskImage {
    /// Pulls or imports it if need be, and returns its digest, or `host`.
    pub async fn resolve(&self, host: &Host) -> Result<String> {
        Ok(host.resolve_image(&self.source.to_string()).await?)
    }

    /// Makes sure that the store has `digest`, which this name had when its batch began. The store
    /// may be another machine's, or have been pruned since.
    pub async fn fetch(&self, host: &Host, digest: &str) -> Result<()> {
        if host.resolve_image(digest).await.is_ok() {
            return Ok(());
        }
        let now = self.resolve(host).await?;
        ensure!(
            now == digest,
            "the batch began with the image {digest}, which is not in the store, and {} is now \
             {now}; restore that image, or give another --out",
            self.name
        );
        Ok(())
    }
}
