//! Takes a Dockerfile's stages through their steps.

use async_trait::async_trait;
use cohab_images::{CopyFrom, FileCopy, Image, Source, Store};

use super::args::Args;
use super::context::Context;
use super::dockerfile::{self, Place};
use super::graph::{Graph, Origin};
use super::instruction::{Instruction, Transfer, check_source};
use super::run::{Runner, Step};
use super::settings::Settings;
use super::spec::ImageBuild;
use super::words::{self, Scope};
use crate::env::Env;
use crate::error::{Error, Result, excerpt};

/// Finds the images that a Dockerfile names, which may take another build.
#[async_trait]
pub(super) trait Bases: Sync {
    async fn base(&self, source: Source) -> Result<Image>;
}

pub(super) struct Build<'a> {
    pub spec: &'a ImageBuild,
    pub context: &'a Context,
    pub args: Args,
    pub store: &'a Store,
    pub bases: &'a dyn Bases,
    pub runner: Runner<'a>,
}

/// A stage, as far as it has been built.
#[derive(Clone)]
struct Stage {
    /// The image that has the stage's files. Its own settings may be stale, so use `settings`.
    files: Image,
    settings: Settings,
    args: Env,
}

impl Build<'_> {
    pub async fn run(&self) -> Result<Image> {
        let stages = &self.context.dockerfile.stages;
        let target = match &self.spec.target {
            Some(name) => self.graph().find_stage(name).ok_or_else(|| {
                Error::NotFound(format!("the Dockerfile has no stage {:?}", excerpt(name)))
            })?,
            None => stages.len() - 1,
        };
        let needed = self.graph().needed_stages(target)?;
        let mut built = Vec::new();
        for (index, stage) in stages[..target].iter().enumerate() {
            let building = needed.contains(&index).then(|| self.stage(stage, &built));
            let stage = futures::future::OptionFuture::from(building).await;
            built.push(stage.transpose()?);
        }
        let last = self.stage(&stages[target], &built).await?;
        let image = self
            .store
            .configure(Some(&last.files), last.settings.to_json());
        image.await.map_err(Error::from_store)
    }

    fn graph(&self) -> Graph<'_> {
        Graph {
            stages: &self.context.dockerfile.stages,
            globals: &self.args.globals,
        }
    }

    async fn open(&self, origin: Origin, built: &[Option<Stage>]) -> Result<Stage> {
        let files = match origin {
            Origin::Stage(index) => {
                return Ok(built[index].clone().expect("each needed stage is built"));
            }
            Origin::Image(name) if name == "scratch" => {
                let empty = self.store.configure(None, Default::default());
                empty.await.map_err(Error::from_store)?
            }
            Origin::Image(name) => self.bases.base(self.context.source(&name)?).await?,
        };
        Ok(Stage {
            settings: Settings::of(&files)?,
            files,
            args: Env::new(),
        })
    }

    /// Builds the stage that comes after those in `built`.
    async fn stage(&self, plan: &dockerfile::Stage, built: &[Option<Stage>]) -> Result<Stage> {
        let opening = async {
            let origin = self.graph().base_origin(plan, built.len())?;
            let mut stage = self.open(origin, built).await?;
            stage.settings.start_stage().map(|()| stage)
        };
        let mut stage = opening.await.map_err(|it| plan.place.blame(it))?;
        for (place, step) in &plan.steps {
            let stepping = self.step(&mut stage, place, step, built);
            stepping.await.map_err(|it| place.blame(it))?;
        }
        Ok(stage)
    }

    async fn step(
        &self,
        stage: &mut Stage,
        place: &Place,
        step: &Instruction,
        built: &[Option<Stage>],
    ) -> Result<()> {
        let mut scope = self.args.globals.with(stage.variables());
        match step {
            Instruction::Setting(setting) => stage.settings.apply(setting, &scope)?,
            Instruction::Arg(text) => {
                for word in words::split(text, scope.escape) {
                    if let Some((name, value)) = self.args.declare(word, &scope)? {
                        if !stage.settings.env.contains_key(&name) {
                            scope.variables.insert(name.clone(), value.clone());
                        }
                        stage.args.insert(name, value);
                    }
                }
            }
            Instruction::Workdir(text) => {
                let path = stage.settings.absolute(&scope.word(text)?);
                let path = path.trim_end_matches('/');
                let mut copy =
                    FileCopy::new(CopyFrom::Image(stage.files.clone()), format!("{path}/"));
                copy.chown.clone_from(&stage.settings.user);
                stage.files = self.copy(stage, copy).await?;
                stage.settings.working_dir = Some(format!("/{}", path.trim_start_matches('/')));
            }
            Instruction::Copy(transfer) => {
                let from = match &transfer.from {
                    Some(from) => {
                        let origin = self.graph().copy_origin(from, built.len())?;
                        CopyFrom::Image(self.open(origin, built).await?.files)
                    }
                    None => self.context.files(),
                };
                let copy = describe_copy(transfer, from, stage, &scope)?;
                stage.files = self.copy(stage, copy).await?;
            }
            Instruction::Run(run) => {
                let mut args = stage.args.clone();
                args.retain(|name, _| !stage.settings.env.contains_key(name));
                let (files, settings) = (&stage.files, &stage.settings);
                stage.files = self
                    .runner
                    .run(&Step {
                        files,
                        settings,
                        args,
                        run,
                        place,
                    })
                    .await?;
            }
            Instruction::From(_) => unreachable!("FROM starts a stage"),
        }
        Ok(())
    }

    async fn copy(&self, stage: &Stage, copy: FileCopy) -> Result<Image> {
        let copying = self.store.copy(&stage.files, copy, self.spec.rebuild);
        copying.await.map_err(Error::from_store)
    }
}

impl Stage {
    /// `ENV` wins over `ARG`.
    fn variables(&self) -> Env {
        let mut variables = self.args.clone();
        variables.extend(self.settings.env.clone());
        variables
    }
}

fn describe_copy(
    transfer: &Transfer,
    from: CopyFrom,
    stage: &Stage,
    scope: &Scope,
) -> Result<FileCopy> {
    let destination = stage.settings.absolute(&scope.word(&transfer.destination)?);
    let mut copy = FileCopy::new(from, destination);
    copy.sources = scope.words(&transfer.sources)?;
    if copy.sources.iter().any(String::is_empty) {
        return Err(Error::Invalid("a source is empty".into()));
    }
    copy.sources.iter().try_for_each(|it| check_source(it))?;
    for document in &transfer.documents {
        let text = match document.expands {
            true => scope.document(&document.text)?,
            false => document.text.clone(),
        };
        copy.documents.push((document.name.clone(), text));
    }
    let expand = |text: &Option<String>| text.as_ref().map(|it| scope.word(it)).transpose();
    (copy.chown, copy.chmod) = (expand(&transfer.chown)?, expand(&transfer.chmod)?);
    copy.unpacks = transfer.unpacks;
    Ok(copy)
}
