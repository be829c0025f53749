//! Text with `{{placeholders}}`. It is parsed once, so what fills it in is never read again.

use anyhow::{Context, Result, bail};

use super::results::EntryResults;
use super::source::Place;
use super::task::Task;
use crate::text;

/// How to write two braces that would otherwise start a placeholder.
const ESCAPES: [&str; 2] = [r#"{{"{{"}}"#, "{{'{{'}}"];
/// The most bytes between the braces of an optional placeholder.
const LONGEST_OPTIONAL: usize = 1000;

#[derive(Debug)]
pub struct Template {
    parts: Box<[Part]>,
    pub place: Place,
}

#[derive(Debug, PartialEq)]
enum Part {
    Text(String),
    Field(String),
    /// Braces around something that may be a column's name, or may be code. They are a placeholder
    /// only for a task that has the field.
    Optional {
        name: String,
        written: String,
    },
    Reply(String),
    Stdout(String),
}

impl Template {
    pub fn parse(mut text: &str, place: Place) -> Result<Self> {
        let mut parts = Vec::new();
        let mut literal = String::new();
        while let Some(start) = text.find("{{") {
            literal += &text[..start];
            text = &text[start..];
            if let Some(rest) = ESCAPES.iter().find_map(|escape| text.strip_prefix(escape)) {
                literal += "{{";
                text = rest;
            } else if let Some((name, rest)) = placeholder(&text[2..]) {
                parts.push(Part::Text(std::mem::take(&mut literal)));
                parts.push(Part::named(name).with_context(|| place.clone())?);
                text = rest;
            } else if let Some((name, rest)) = optional_placeholder(&text[2..]) {
                let written = text[..text.len() - rest.len()].to_owned();
                parts.push(Part::Text(std::mem::take(&mut literal)));
                parts.push(Part::Optional { name, written });
                text = rest;
            } else {
                literal.push('{');
                text = &text[1..];
            }
        }
        parts.push(Part::Text(literal + text));
        let parts = parts.into();
        Ok(Self { parts, place })
    }

    pub fn is_literal(&self) -> bool {
        self.parts.len() == 1
    }

    /// The entries whose results it uses.
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Reply(name) | Part::Stdout(name) => Some(name.as_str()),
            Part::Text(_) | Part::Field(_) | Part::Optional { .. } => None,
        })
    }

    /// The fields that it uses if a task has them.
    pub fn optional_fields(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Optional { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// Fails if [`render`](Self::render) would, without building the text.
    pub fn check(&self, task: &Task) -> Result<()> {
        self.parts.iter().try_for_each(|part| match part {
            Part::Optional { name, .. } if task.field(name).is_none() => Ok(()),
            Part::Field(name) | Part::Optional { name, .. } => self.field(task, name).map(drop),
            Part::Text(_) | Part::Reply(_) | Part::Stdout(_) => Ok(()),
        })
    }

    /// An entry that gave no reply, or that is not in `done`, fills its place with nothing.
    pub fn render(&self, task: &Task, done: &EntryResults) -> Result<String> {
        let mut text = String::new();
        for part in &self.parts {
            match part {
                Part::Text(literal) => text += literal,
                Part::Optional { name, written } if task.field(name).is_none() => text += written,
                Part::Field(name) | Part::Optional { name, .. } => {
                    text += &self.field(task, name)?
                }
                Part::Reply(name) => text.extend(done.get(name).and_then(|r| r.reply.as_deref())),
                Part::Stdout(name) => text.extend(done.get(name).map(|r| r.stdout.as_str())),
            }
        }
        Ok(text)
    }

    fn field(&self, task: &Task, name: &str) -> Result<String> {
        let place = &self.place;
        match task.field(name) {
            Some(text) => text.with_context(|| format!("{place} cannot use the field `{name}`")),
            None if task.id().is_none() => bail!(
                "{place}: {{{{{name}}}}} needs a task: give --tasks, or write {} for two braces",
                ESCAPES[1]
            ),
            None => bail!(
                "the task has no field `{name}`, which {place} uses; it has {}",
                text::list(task.field_names(), ", ")
            ),
        }
    }
}

/// Splits `name}}rest`, where the name is one word.
fn placeholder(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start_matches(' ');
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))?;
    let (name, rest) = text.split_at(end);
    let rest = rest.trim_start_matches(' ').strip_prefix("}}")?;
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        .then_some((name, rest))
}

/// Splits `any name}}rest`. A name with braces or line breaks is written as a JSON string.
fn optional_placeholder(text: &str) -> Option<(String, &str)> {
    let near = &text[..text.floor_char_boundary(LONGEST_OPTIONAL)];
    let (name, end) = if near.starts_with('"') {
        let mut strings = serde_json::Deserializer::from_str(near).into_iter::<String>();
        (strings.next()?.ok()?, strings.byte_offset())
    } else {
        let end = near.find(['{', '}', '\n'])?;
        (near[..end].trim().to_owned(), end)
    };
    let rest = text[end..].strip_prefix("}}")?;
    // Skipping a quoted name must not hide a placeholder inside it.
    (!name.is_empty() && !name.contains("{{")).then_some((name, rest))
}

impl Part {
    fn named(name: &str) -> Result<Self> {
        Ok(
            match name
                .strip_prefix("agents.")
                .map(|rest| rest.rsplit_once('.'))
            {
                None => Self::Field(name.to_owned()),
                Some(Some((entry, "reply"))) => Self::Reply(entry.to_owned()),
                Some(Some((entry, "stdout"))) => Self::Stdout(entry.to_owned()),
                Some(_) => bail!("{{{{{name}}}}} must be agents.NAME.reply or agents.NAME.stdout"),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(text: &str) -> String {
        let task = r#"{"id": 1, "a": "{{b}}", "b": 1.10, "c": {"d": ["x"]}, "é": true}"#;
        let task = serde_json::from_str(task).unwrap();
        let template =
            Template::parse(text, Place::new(std::path::Path::new("").into(), 1)).unwrap();
        template.render(&task, &EntryResults::new()).unwrap()
    }

    #[test]
    fn fields_are_replaced_once_and_as_written() {
        assert_eq!(
            render("{{a}} {{ b }} {{c.d}} {{é}}"),
            r#"{{b}} 1.10 ["x"] true"#
        );
    }

    #[test]
    fn braces_that_hold_no_name_stay() {
        for text in [
            "{{",
            "{{}}",
            "{{a}",
            "{{a",
            r#"{"a":{"b":1}}"#,
            "{{print $1}}",
            "{{0}}",
        ] {
            assert_eq!(render(text), text);
        }
    }

    #[test]
    fn a_placeholder_can_stand_in_braces_or_be_escaped() {
        assert_eq!(render("{{{id}}}"), "{1}");
        assert_eq!(render(r#"{{'{{'}}id}} {{"{{"}}id}}"#), "{{id}} {{id}}");
    }
}
