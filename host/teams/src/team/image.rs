//! A team's image: which one a task gets, and which programs are then the sandbox's.

use anyhow::{Context, Result, ensure};
use cohab::{Host, ImageBuild};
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
    /// How to make it, if it is a directory with a Dockerfile.
    pub build: Option<ImageBuild>,
    /// Whether a task's fields chose the image, so that it is trusted less.
    pub is_confined: bool,
}

impl Team {
    /// The image that `task` gets. One that a task's fields choose cannot reach the rest of the
    /// host.
    pub(crate) fn image(&self, task: &Task) -> Result<Option<TaskImage>> {
        let Some(template) = &self.sandbox.image else {
            return Ok(None);
        };
        let name = template.render(task, &EntryResults::new())?;
        let parse = |value: &str| {
            let source = if template.is_literal() {
                Source::parse(value, &self.base)
            } else {
                Source::parse_confined(value, &self.base)
            };
            source.with_context(|| format!("{}: image", template.place))
        };
        let source = parse(&name)?;
        // A name such as `app` can be a directory too.
        let directory = match source {
            Source::Registry(_) => parse(&format!("./{name}")).ok(),
            _ => Some(source.clone()),
        };
        let context = directory.as_ref().and_then(Source::build_context);
        let build = context.map(|context| {
            let mut build = ImageBuild::new(context);
            build.network = self.sandbox.spec.network.clone();
            build.confined = !template.is_literal();
            build
        });
        Ok(Some(TaskImage {
            name,
            source,
            build,
            is_confined: !template.is_literal(),
        }))
    }
}

impl TaskImage {
    /// Pulls, imports or builds it if need be, and returns its digest, or `host`.
    pub async fn resolve(&self, host: &Host) -> Result<String> {
        Ok(match &self.build {
            Some(build) if !host.has_image_tag(&self.name)? => {
                host.build_image(build.clone()).await?
            }
            _ if self.is_confined => resolve_confined(host, &self.source).await?,
            _ => host.resolve_image(&self.source.to_string()).await?,
        })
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

/// The digest of an image that a task has chosen, and that is no Dockerfile's directory.
pub async fn resolve_confined(host: &Host, source: &Source) -> Result<String> {
    let digest = host.resolve_image(&source.to_string()).await?;
    if !matches!(source, Source::Path(_)) {
        // The store may hold a snapshot of `host` under this name, which a confined build refuses.
        build_text(host, &format!("FROM {source}"), |build| {
            build.confined = true
        })
        .await?;
    }
    Ok(digest)
}

/// Builds a Dockerfile that needs no files.
pub async fn build_text(
    host: &Host,
    dockerfile: &str,
    adjust: impl FnOnce(&mut ImageBuild),
) -> Result<String> {
    let context = tempfile::tempdir().and_then(|context| {
        std::fs::write(context.path().join("Dockerfile"), dockerfile)?;
        Ok(context)
    });
    let context = context.context("cannot write a temporary Dockerfile")?;
    let mut build = ImageBuild::new(context.path());
    adjust(&mut build);
    Ok(Box::pin(host.build_image(build)).await?)
}
