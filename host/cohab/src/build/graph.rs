//! Which stages and images each stage is made from.

use std::collections::HashSet;

use super::dockerfile::Stage;
use super::instruction::{Instruction, Transfer, unsupported};
use super::words::Scope;
use crate::error::{Error, Result, excerpt};

/// What `FROM` or `--from` names.
pub(super) enum Origin {
    Stage(usize),
    Image(String),
}

pub(super) struct Graph<'a> {
    pub stages: &'a [Stage],
    pub globals: &'a Scope,
}

impl Graph<'_> {
    /// As in Docker, a stage that `target` does not depend on is not built.
    pub fn needed_stages(&self, target: usize) -> Result<HashSet<usize>> {
        let mut needed = HashSet::from([target]);
        for (index, stage) in self.stages.iter().enumerate().rev() {
            if !needed.contains(&index) {
                continue;
            }
            let base = self.base_origin(stage, index);
            let mut origins = vec![base.map_err(|it| stage.place.blame(it))?];
            for (place, step) in &stage.steps {
                if let Instruction::Copy(Transfer {
                    from: Some(from), ..
                }) = step
                {
                    let origin = self.copy_origin(from, index);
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

    pub fn base_origin(&self, stage: &Stage, index: usize) -> Result<Origin> {
        if let Some(platform) = &stage.base.platform {
            check_platform(&self.globals.word(platform)?)?;
        }
        let name = self.globals.word(&stage.base.image)?;
        let earlier = self.find_stage(&name).filter(|found| *found < index);
        Ok(earlier.map_or(Origin::Image(name), Origin::Stage))
    }

    pub fn copy_origin(&self, from: &str, index: usize) -> Result<Origin> {
        let name = self.globals.word(from)?;
        match name.parse().ok().or_else(|| self.find_stage(&name)) {
            Some(found) if found < index => Ok(Origin::Stage(found)),
            Some(_) => Err(Error::Invalid("--from must name an earlier stage".into())),
            None => Ok(Origin::Image(name)),
        }
    }

    pub fn find_stage(&self, name: &str) -> Option<usize> {
        let name = Some(name.to_lowercase());
        let mut stages = self.stages.iter();
        stages.position(|stage| stage.base.name == name)
    }
}

/// Accepts only this machine's platform, by Docker's name for its processor or by the kernel's.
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
