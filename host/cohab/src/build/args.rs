//! `ARG`: the values that the caller gives, and those from before the first stage.

use std::collections::HashSet;

use super::dockerfile::Dockerfile;
use super::instruction::Instruction;
use super::words::{self, Scope};
use crate::env::{Env, check_variables};
use crate::error::{Error, Result, excerpt};

pub(super) struct Args {
    given: Env,
    /// What `FROM` sees, and what a stage gets by declaring a name without a value.
    pub globals: Scope,
}

impl Args {
    pub fn new(file: &Dockerfile, given: &[(String, String)]) -> Result<Self> {
        let given = given.iter().cloned().collect();
        check_variables(&given)?;
        check_declared(file, &given)?;
        let architecture = cohab_images::architecture();
        let mut globals = Scope::new(file.escape);
        for side in ["BUILD", "TARGET"] {
            globals.variables.extend([
                (format!("{side}PLATFORM"), format!("linux/{architecture}")),
                (format!("{side}OS"), "linux".into()),
                (format!("{side}ARCH"), architecture.clone()),
                (format!("{side}VARIANT"), String::new()),
            ]);
        }
        let mut args = Self { given, globals };
        for (place, text) in &file.args {
            for word in words::split(text, file.escape) {
                let declared = args.declare(word, &args.globals);
                let declared = declared.map_err(|error| place.blame(error))?;
                args.globals.variables.extend(declared);
            }
        }
        Ok(args)
    }

    /// The variable that one word of an `ARG` sets, if it has a value.
    pub fn declare(&self, word: &str, scope: &Scope) -> Result<Option<(String, String)>> {
        let (name, default) = match word.split_once('=') {
            Some(("", _)) => return Err(Error::Invalid("a name is empty".into())),
            Some((name, default)) => (name, Some(default)),
            None => (word, None),
        };
        let value = match (self.given.get(name), default) {
            (None, Some(default)) => Some(scope.word(default)?),
            (given, _) => given.or(self.globals.variables.get(name)).cloned(),
        };
        scope.spend(value.as_ref().map_or(0, String::len))?;
        Ok(value.map(|value| (name.to_owned(), value)))
    }
}

fn check_declared(file: &Dockerfile, given: &Env) -> Result<()> {
    let steps = file.stages.iter().flat_map(|stage| &stage.steps);
    let in_stages = steps.filter_map(|(_, step)| match step {
        Instruction::Arg(text) => Some(text),
        _ => None,
    });
    let texts = file.args.iter().map(|(_, text)| text).chain(in_stages);
    let words = texts.flat_map(|text| words::split(text, file.escape));
    let declared: HashSet<_> = words.filter_map(|word| word.split('=').next()).collect();
    match given.keys().find(|name| !declared.contains(name.as_str())) {
        Some(name) => Err(Error::Invalid(format!(
            "the Dockerfile has no ARG for the build argument {:?}",
            excerpt(name)
        ))),
        None => Ok(()),
    }
}
