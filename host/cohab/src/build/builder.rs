//! Turns an image value into an image, by an alias, a build or the store.

use std::sync::Arc;

use async_trait::async_trait;
use cohab_images::{Base, Reference, Source};

use super::aliases::Aliases;
use super::args::Args;
use super::context::Context;
use super::run::{OnProgress, Runner};
use super::spec::ImageBuild;
use super::stages::{Bases, Build};
use crate::error::{Error, Result};
use crate::native::Image;
use crate::network::Policy;
use crate::sandbox::{NetworkSpec, ResolveImage, SandboxBuilder};
use crate::state::HostState;

/// How deeply builds may nest through `FROM`. This also stops a cycle of them.
const DEEPEST_NESTING: usize = 8;

#[derive(Clone)]
pub(crate) struct ImageBuilder {
    pub host: Arc<HostState>,
    pub aliases: Arc<Aliases>,
    pub on_progress: Option<OnProgress>,
}

#[async_trait]
impl ResolveImage for ImageBuilder {
    async fn resolve(&self, value: &str, network: &NetworkSpec) -> Result<Image> {
        let mut source = value.parse().map_err(Error::from_store)?;
        let directory = Source::Path(value.into());
        if let (Source::Registry(_), Some(_)) = (&source, directory.build_context())
            && !self.has_tag(value)?
        {
            source = directory;
        }
        let mut spec = ImageBuild::new("");
        spec.network = network.clone();
        self.find(source, spec, 0).await
    }
}

impl ImageBuilder {
    pub fn has_tag(&self, name: &str) -> Result<bool> {
        let Ok(name) = name.parse() else {
            return Ok(false);
        };
        self.host
            .images
            .store()?
            .has_tag(&name)
            .map_err(Error::from_store)
    }

    pub async fn build(&self, spec: &ImageBuild) -> Result<cohab_images::Image> {
        let tag = spec.tag.as_deref().map(Reference::for_tag).transpose();
        let tag = tag.map_err(Error::from_store)?;
        // A wrong rule is reported even if no step needs to run.
        Policy::new(&spec.network.allow, &spec.network.block)?;
        let building = Box::pin(self.build_nested(spec, 0));
        let image = match spec.timeout {
            Some(after) => tokio::time::timeout(after, building).await.map_err(|_| {
                let what = format!("the build of {}", spec.context.display());
                Error::TimedOut { what, after }
            })??,
            None => building.await?,
        };
        if let Some(tag) = tag {
            let store = self.host.images.store()?;
            store.tag(&tag, &image).map_err(Error::from_store)?;
        }
        Ok(image)
    }

    async fn build_nested(&self, spec: &ImageBuild, depth: usize) -> Result<cohab_images::Image> {
        if depth > DEEPEST_NESTING {
            return Err(Error::Invalid(format!(
                "more than {DEEPEST_NESTING} Dockerfiles are each the base of another"
            )));
        }
        let context = Context::open(spec)?;
        let store = self.host.images.store()?;
        let build = Build {
            spec,
            context: &context,
            args: Args::new(&context.dockerfile, &spec.args)?,
            store,
            bases: &Nested {
                builder: self,
                spec,
                depth,
            },
            runner: Runner {
                spec,
                store,
                sandbox: SandboxBuilder::new(self.host.clone(), Arc::new(self.clone())),
                on_progress: self.on_progress.as_ref(),
            },
        };
        build.run().await
    }

    /// If `source` has to be built, `spec` says how.
    async fn find(&self, source: Source, mut spec: ImageBuild, depth: usize) -> Result<Image> {
        let alias = self.aliases.find(&source)?;
        // The owner chose the alias, so its target is not confined even if the Dockerfile is.
        spec.confined &= alias.is_none();
        let source = alias.unwrap_or(source);
        if let Some(context) = source.build_context() {
            spec.context = context.to_owned();
            return Ok(Image::Stored(
                Box::pin(self.build_nested(&spec, depth)).await?,
            ));
        }
        match self.host.images.open(&source).await? {
            Image::Stored(image) if spec.confined && image.is_over_host() => Err(Error::Invalid(
                "a task cannot choose an image that was made from `host`".into(),
            )),
            image => Ok(image),
        }
    }
}

/// Finds the images that the Dockerfile of `spec` names.
struct Nested<'a> {
    builder: &'a ImageBuilder,
    spec: &'a ImageBuild,
    depth: usize,
}

#[async_trait]
impl Bases for Nested<'_> {
    async fn base(&self, source: Source) -> Result<cohab_images::Image> {
        let spec = ImageBuild {
            file: None,
            args: Vec::new(),
            target: None,
            ..self.spec.clone()
        };
        if let Image::Stored(image) = self.builder.find(source, spec, self.depth + 1).await? {
            return Ok(image);
        }
        let store = self.builder.host.images.store()?;
        let making = async {
            store
                .snapshot(Base::Host, store.new_layer()?.finish()?, None)
                .await
        };
        let image = store.cached_image("host 1", false, making).await;
        image.map_err(Error::from_store)
    }
}
