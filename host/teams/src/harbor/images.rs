//! Pulls or builds a task's images, once for all its rollouts.

use std::path::Path;

use anyhow::Context;
use cohab::ImageBuild;

use super::plan::Environment;
use crate::error::{Error, ErrorKind, Result};
use crate::options::RunOptions;
use crate::team::{LoadedTeam, build_text, resolve_confined};
use crate::text::shorten;

/// Long, because a failed build's message includes the end of its output.
const LONGEST_FAILURE: usize = 8000;

pub struct Images<'a> {
    pub team: &'a LoadedTeam,
    pub options: &'a RunOptions,
}

impl Images<'_> {
    /// The digest of an environment's image. `fixed` is the one that the task's earlier results have.
    pub async fn of(&self, environment: &Environment, fixed: Option<&str>) -> Result<String> {
        if let Some(digest) = fixed
            && self.team.host.resolve_image(digest).await.is_ok()
        {
            return Ok(digest.to_owned());
        }
        let digest = match (&environment.prebuilt, &environment.context) {
            (prebuilt, Some(context)) if prebuilt.is_none() || self.options.rebuild => {
                self.build(environment, context).await?
            }
            (prebuilt, _) => {
                let source = prebuilt.as_ref().context("the task has no image")?;
                let pulling = Box::pin(resolve_confined(&self.team.host, source));
                match source.build_context() {
                    Some(context) => self.build(environment, context).await?,
                    None => self.once(&format!("pull {source}"), pulling).await?,
                }
            }
        };
        match fixed.filter(|fixed| *fixed != digest) {
            None => Ok(digest),
            Some(fixed) => Err(Error::new(
                ErrorKind::Infrastructure,
                format!(
                    "this task's results are from the image {fixed}, which is not in the store, and \
                     its image is now {digest}; delete those results, or give another --out"
                ),
            )),
        }
    }

    async fn build(&self, environment: &Environment, context: &Path) -> Result<String> {
        let mut build = ImageBuild::new(context);
        // As with Docker, a build has the public network whatever the task's policy.
        build.network = self.team.team().network().clone();
        build.network.allow.push("*".into());
        build.timeout = Some(environment.build_timeout);
        build.rebuild = self.options.rebuild;
        build.confined = true;
        let building = async { Ok(self.team.host.build_image(build).await?) };
        self.once(&format!("build {context:?}"), Box::pin(building))
            .await
    }

    /// `image` with another default user, which is the user that an agent's commands run as.
    pub async fn with_user(&self, image: &str, user: &str) -> Result<String> {
        let dockerfile = format!("FROM {image}\nARG NAME\nUSER $NAME\n");
        let name = |build: &mut ImageBuild| build.args.push(("NAME".into(), user.into()));
        let building = Box::pin(build_text(&self.team.host, &dockerfile, name));
        self.once(&format!("user {image} {user}"), building).await
    }

    async fn once(
        &self,
        key: &str,
        make: impl Future<Output = anyhow::Result<String>>,
    ) -> Result<String> {
        let make = async {
            make.await.map_err(|cause| {
                let cause = shorten(&format!("{cause:#}"), LONGEST_FAILURE);
                Error::new(ErrorKind::Infrastructure, "cannot get the task's image: ")
                    .followed_by(cause)
            })
        };
        let stop = &self.options.stop;
        self.team.images.get(key, stop, stop.guard(make)).await
    }
}
