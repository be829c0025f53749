//! Assignments, with what a variable's attributes do to them.

use brush_parser::ast::{self, AssignmentName, AssignmentValue};

use crate::state::options::Switch;
use crate::state::variables::{Key, Table, Value, Variable};
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::word::{Context, split_element};
use crate::text::{is_name, normalize, split_subscript};

/// The expanded contents of `(…)`, each with its subscript if it has one.
pub type Elements = Vec<(Option<String>, String)>;

/// An assignment after expansion.
pub struct Assignment {
    pub name: String,
    pub subscript: Option<String>,
    pub appends: bool,
    pub value: Assigned,
}

pub enum Assigned {
    Text(String),
    Elements(Elements),
}

impl Shell {
    pub async fn expand_assignment(&mut self, assignment: &ast::Assignment) -> Exec<Assignment> {
        let (name, subscript) = match &assignment.name {
            AssignmentName::VariableName(name) => (name, None),
            AssignmentName::ArrayElementName(name, index) => {
                (name, Some(self.expand_text(index, Context::Plain).await?))
            }
        };
        let value = match &assignment.value {
            AssignmentValue::Scalar(word) => {
                Assigned::Text(self.expand_text(&word.value, Context::Assignment).await?)
            }
            AssignmentValue::Array(words) => {
                Assigned::Elements(Box::pin(self.expand_elements(words)).await?)
            }
        };
        Ok(Assignment {
            name: name.clone(),
            subscript,
            appends: assignment.append,
            value,
        })
    }

    async fn expand_elements(
        &mut self,
        words: &[(Option<ast::Word>, ast::Word)],
    ) -> Exec<Elements> {
        let mut elements = Elements::new();
        for (key, word) in words {
            let keyed = key.as_ref().map(|key| (&*key.value, &*word.value));
            if let Some((key, value)) = keyed.or_else(|| split_element(&word.value)) {
                let key = self.expand_text(key, Context::Plain).await?;
                elements.push((
                    Some(key),
                    self.expand_text(value, Context::Assignment).await?,
                ));
            } else {
                let mut fields = Vec::new();
                self.expand_fields(&word.value, &mut fields).await?;
                elements.extend(fields.into_iter().map(|field| (None, field)));
            }
        }
        Ok(elements)
    }

    pub fn apply(&mut self, assignment: Assignment) -> Exec<()> {
        let Assignment {
            name,
            subscript,
            appends,
            value,
        } = assignment;
        match value {
            Assigned::Text(text) => self.assign(&name, subscript.as_deref(), &text, appends),
            Assigned::Elements(elements) => self.assign_elements(&name, elements, appends),
        }
    }

    pub fn key(&mut self, name: &str, subscript: &str) -> Exec<Key> {
        if self.is_table(name) {
            return Ok(Key::Name(subscript.into()));
        }
        Ok(Key::Index(match self.evaluate(subscript)? {
            index if index < 0 => {
                index
                    + self
                        .variable(name)
                        .map_or(0, |variable| variable.value.end())
            }
            index => index,
        }))
    }

    fn is_table(&self, name: &str) -> bool {
        let variable = self.variables.get(self.dereference(name));
        variable.is_some_and(|variable| matches!(variable.value, Value::Associative(_)))
    }

    pub fn element(&mut self, name: &str, subscript: &str) -> Exec<Option<String>> {
        let key = self.key(name, subscript)?;
        Ok(self
            .variable(name)
            .and_then(|variable| variable.value.get(&key).map(String::from)))
    }

    pub fn writable(&mut self, name: &str) -> Exec<&mut Variable> {
        let exports = self.has(Switch::AllExport);
        let variable = self.variables.entry(name);
        if variable.has('r') {
            return Err(Unwind::Error(format!("{name}: readonly variable")));
        }
        if exports {
            variable.set_attribute('x', true);
        }
        Ok(variable)
    }

    /// Assigns to a name that a builtin was given, which may have a subscript.
    pub fn store(&mut self, target: &str, text: &str) -> Exec<()> {
        match split_subscript(target) {
            (name, subscript) if is_name(name) => self.assign(name, subscript, text, false),
            _ => Err(Unwind::failed(format!(
                "`{target}': not a valid identifier"
            ))),
        }
    }

    pub fn assign(
        &mut self,
        name: &str,
        subscript: Option<&str>,
        text: &str,
        appends: bool,
    ) -> Exec<()> {
        let target = self.dereference(name).to_owned();
        let (name, referenced) = split_subscript(&target);
        if self.intercept_assignment(name, text) {
            return Ok(());
        }
        let key = subscript
            .or(referenced)
            .map(|subscript| self.key(name, subscript))
            .transpose()?;
        if matches!(&key, Some(Key::Index(..0)))
            || matches!(&key, Some(Key::Name(key)) if key.is_empty())
        {
            return Err(Unwind::Error(format!(
                "{name}[{}]: bad array subscript",
                subscript.unwrap_or("")
            )));
        }
        let variable = self.writable(name)?;
        let (text, appends) = if variable.has('i') {
            let old = variable
                .value
                .get(key.as_ref().unwrap_or(&Key::Index(0)))
                .filter(|_| appends);
            let old = old.unwrap_or_default().to_owned();
            (
                self.evaluate(&old)?
                    .wrapping_add(self.evaluate(text)?)
                    .to_string(),
                false,
            )
        } else if variable.has('l') {
            (text.to_lowercase(), appends)
        } else if variable.has('u') {
            (text.to_uppercase(), appends)
        } else {
            (text.into(), appends)
        };
        let slot = self.variables.entry(name).value.slot(key);
        if !appends {
            *slot = text;
        } else if text.is_ascii() {
            *slot += &text;
        } else {
            *slot = normalize(std::mem::take(slot) + &text);
        }
        Ok(())
    }

    pub fn assign_list(&mut self, name: &str, items: impl IntoIterator<Item = String>) -> Exec<()> {
        self.assign_elements(
            name,
            items.into_iter().map(|item| (None, item)).collect(),
            false,
        )
    }

    fn assign_elements(&mut self, name: &str, elements: Elements, appends: bool) -> Exec<()> {
        let name = &self.dereference(name).to_owned();
        let is_table = self.is_table(name);
        let value = &mut self.writable(name)?.value;
        if !appends {
            *value = if is_table {
                Value::Associative(Table::default())
            } else {
                Value::Unset
            };
        }
        value.make_indexed();
        let mut next = value.end();
        let mut elements = elements.into_iter();
        while let Some((subscript, mut text)) = elements.next() {
            let key = match subscript {
                Some(subscript) => self.key(name, &subscript)?,
                // Without subscripts, an associative array's keys and values alternate.
                None if is_table => Key::Name(std::mem::replace(
                    &mut text,
                    elements.next().unwrap_or_default().1,
                )),
                None => Key::Index(next),
            };
            if let Key::Index(index) = key {
                next = index.saturating_add(1);
            }
            self.assign(name, Some(&key.to_string()), &text, false)?;
        }
        Ok(())
    }
}
