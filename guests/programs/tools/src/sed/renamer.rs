//! `s` commands that are applied to names, for `tar --transform`.

use anyhow::{Result, bail};
use bstr::ByteVec;

use super::parse::parse;
use super::script::Action;
use super::substitute::Substitution;
use crate::common::regex::{Groups, Regex, Syntax};

#[derive(Default)]
pub struct Renamer(Vec<(Regex, Box<Substitution>)>);

impl Renamer {
    pub fn add(&mut self, source: &str) -> Result<()> {
        for command in parse(source.as_bytes(), Syntax::Basic)?.commands {
            if let (None, Action::Substitute(mut step)) = (command.first, command.action)
                && let Some(regex) = step.pattern.take()
            {
                self.0.push((regex, step));
            } else {
                bail!("invalid transform expression '{source}'");
            }
        }
        Ok(())
    }

    pub fn rename(&self, name: &str) -> String {
        let (mut name, mut renamed) = (name.as_bytes().to_vec(), Vec::new());
        for (regex, step) in &self.0 {
            if step.apply(regex, &name, &mut Groups::default(), &mut renamed) {
                std::mem::swap(&mut name, &mut renamed);
            }
        }
        name.into_string_lossy()
    }
}
