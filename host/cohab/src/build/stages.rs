//! Takes a Dockerfile's stages through their steps.

use std::collections::HashSet;

use async_trait::async_trait;
use cohab_images::{CopyFrom, FileCopy, Image, Source, Store};

use super::context::Context;
use super::dockerfile::{self, Place};
use super::instruction::{Instruction, Transfer, check_source, unsupported};
use super::run::{Runner, Step};
use super::settings::Settings;
use super::spec::ImageBuild;
use super::words::{self, Scope};
use crate::env::{Env, check_variables};
use crate::error::{Error, Result, excerpt};

/// With `host` as the base, the machine's own directories hide what a layer has there.
const HOST_DIRECTORIES: [&str; 5] = ["usr", "bin", "sbin", "lib", "lib64"];

/// Finds the images that a Dockerfile names, which may take another build.
#[async_trait]
pub(super) trait Bases: Sync {
    async fn base(&self, source: Source) -> Result<Image>;
}

pub(super) struct Build<'a> {
    pub spec: &'a ImageBuild,
    pub context: &'a Context,
    pub store: &'a Store,
    pub bases: &'a dyn Bases,
    pub runner: Runner<'a>,
}

/// A stage, as far as it has been built.
#[derive(Clone)]
struct Stage {
    /// Only its files count. Its settings may be those of an earlier step.
    files: Image,
    settings: Settings,
    args: Env,
}

/// What `FROM` or `--from` names.
enum Origin {
    Stage(usize),
    Image(String),
}

impl Build<'_> {
    pub async fn run(&self) -> Result<Image> {
        let stages = &self.context.dockerfile.stages;
        self.check_args()?;
        let globals = self.global_args()?;
        let target = match &self.spec.target {
            Some(name) => self.find_stage(name).ok_or_else(|| {
                Error::NotFound(format!("the Dockerfile has no stage {:?}", excerpt(name)))
            })?,
            None => stages.len() - 1,
        };
        let needed = self.needed_stages(target, &globals)?;
        let mut built = Vec::new();
        for (index, stage) in stages[..target].iter().enumerate() {
            let building = needed
                .contains(&index)
                .then(|| self.stage(stage, &built, &globals));
            let stage = futures::future::OptionFuture::from(building).await;
            built.push(stage.transpose()?);
        }
        let last = self.stage(&stages[target], &built, &globals).await?;
        let image = self
            .store
            .configure(Some(&last.files), last.settings.to_json());
        image.await.map_err(Error::from_store)
    }

    fn check_args(&self) -> Result<()> {
        check_variables(&self.spec.args.iter().cloned().collect())?;
        let file = &self.context.dockerfile;
        let steps = file.stages.iter().flat_map(|stage| &stage.steps);
        let in_stages = steps.filter_map(|(_, step)| match step {
            Instruction::Arg(text) => Some(text),
            _ => None,
        });
        let texts = file.args.iter().map(|(_, text)| text).chain(in_stages);
        let words = texts.flat_map(|text| words::split(text, file.escape));
        let declared: HashSet<_> = words.filter_map(|word| word.split('=').next()).collect();
        match self
            .spec
            .args
            .iter()
            .find(|(name, _)| !declared.contains(&**name))
        {
            Some((name, _)) => Err(Error::Invalid(format!(
                "the Dockerfile has no ARG for the build argument {:?}",
                excerpt(name)
            ))),
            None => Ok(()),
        }
    }

    /// The variables that `FROM` sees, and that a stage gets by declaring them.
    fn global_args(&self) -> Result<Scope> {
        let architecture = cohab_images::architecture();
        let mut scope = self.scope(Env::new());
        for side in ["BUILD", "TARGET"] {
            scope.variables.extend([
                (format!("{side}PLATFORM"), format!("linux/{architecture}")),
                (format!("{side}OS"), "linux".into()),
                (format!("{side}ARCH"), architecture.clone()),
                (format!("{side}VARIANT"), String::new()),
            ]);
        }
        for (place, text) in &self.context.dockerfile.args {
            for word in words::split(text, scope.escape) {
                let declared = self.declare(word, &scope, &scope);
                scope
                    .variables
                    .extend(declared.map_err(|it| place.blame(it))?);
            }
        }
        Ok(scope)
    }

    /// The variable that one word of an `ARG` sets, if it has a value.
    fn declare(
        &self,
        word: &str,
        scope: &Scope,
        globals: &Scope,
    ) -> Result<Option<(String, String)>> {
        let (name, default) = word
            .split_once('=')
            .map_or((word, None), |it| (it.0, Some(it.1)));
        if name.is_empty() {
            return Err(Error::Invalid("a name is empty".into()));
        }
        let given = self.spec.args.iter().rfind(|(known, _)| known == name);
        let value = match (given, default) {
            (Some((_, value)), _) => Some(value.clone()),
            (None, Some(default)) => Some(scope.word(default)?),
            (None, None) => globals.variables.get(name).cloned(),
        };
        Ok(value.map(|value| (name.to_owned(), value)))
    }

    /// As in Docker, a stage that `target` does not depend on is not built.
    fn needed_stages(&self, target: usize, globals: &Scope) -> Result<HashSet<usize>> {
        let mut needed = HashSet::from([target]);
        for (index, stage) in self.context.dockerfile.stages.iter().enumerate().rev() {
            if !needed.contains(&index) {
                continue;
            }
            let base = self.base_origin(stage, index, globals);
            let mut origins = vec![base.map_err(|it| stage.place.blame(it))?];
            for (place, step) in &stage.steps {
                if let Instruction::Copy(Transfer {
                    from: Some(from), ..
                }) = step
                {
                    let origin = self.copy_origin(from, index, globals);
                    origins.push(origin.map_err(|it| place.blame(it))?);
                }
            }
            needed.extend(origins.into_iter().filter_map(|origin| match origin {
                Origin::Stage(index) => Some(index),
                Origin::Image(_) => None,
            }));
        }
        Ok(needed)
    }

    fn base_origin(
        &self,
        stage: &dockerfile::Stage,
        index: usize,
        globals: &Scope,
    ) -> Result<Origin> {
        if let Some(platform) = &stage.base.platform {
            check_platform(&globals.word(platform)?)?;
        }
        let name = globals.word(&stage.base.image)?;
        let earlier = self.find_stage(&name).filter(|found| *found < index);
        Ok(earlier.map_or(Origin::Image(name), Origin::Stage))
    }

    fn copy_origin(&self, from: &str, index: usize, globals: &Scope) -> Result<Origin> {
        let name = globals.word(from)?;
        match name.parse().ok().or_else(|| self.find_stage(&name)) {
            Some(found) if found < index => Ok(Origin::Stage(found)),
            Some(_) => Err(Error::Invalid("--from must name an earlier stage".into())),
            None => Ok(Origin::Image(name)),
        }
    }

    fn find_stage(&self, name: &str) -> Option<usize> {
        let name = Some(name.to_lowercase());
        let mut stages = self.context.dockerfile.stages.iter();
        stages.position(|stage| stage.base.name == name)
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
    async fn stage(
        &self,
        plan: &dockerfile::Stage,
        built: &[Option<Stage>],
        globals: &Scope,
    ) -> Result<Stage> {
        let opening = async {
            let origin = self.base_origin(plan, built.len(), globals)?;
            let mut stage = self.open(origin, built).await?;
            stage.settings.start_stage().map(|()| stage)
        };
        let mut stage = opening.await.map_err(|it| plan.place.blame(it))?;
        for (place, step) in &plan.steps {
            let stepping = self.step(&mut stage, place, step, built, globals);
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
        globals: &Scope,
    ) -> Result<()> {
        let scope = self.scope(stage.variables());
        match step {
            Instruction::Setting(setting) => stage.settings.apply(setting, &scope)?,
            Instruction::Arg(text) => {
                for word in words::split(text, scope.escape) {
                    let scope = self.scope(stage.variables());
                    stage.args.extend(self.declare(word, &scope, globals)?);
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
                        let origin = self.copy_origin(from, built.len(), globals)?;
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

    fn scope(&self, variables: Env) -> Scope {
        let escape = self.context.dockerfile.escape;
        Scope { variables, escape }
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
    let top = destination.split('/').nth(1).unwrap_or_default();
    if stage.files.is_over_host() && HOST_DIRECTORIES.contains(&top) {
        return Err(Error::Invalid(format!("with `host`, /{top} is read-only")));
    }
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

/// Accepts this machine's, by Docker's name for its processor or by the kernel's.
fn check_platform(platform: &str) -> Result<()> {
    let (ours, lower) = (cohab_images::architecture(), platform.to_lowercase());
    let named = lower.strip_prefix("linux/").unwrap_or(&lower);
    let named = named.split('/').next().unwrap_or(named);
    if ["linux", &ours, std::env::consts::ARCH].contains(&named) {
        return Ok(());
    }
    let what = format!("on linux/{ours}, --platform={}", excerpt(platform));
    Err(unsupported(&what))
}
