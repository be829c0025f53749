//! The text of a commit, in the forms of `--pretty`.

use std::cell::OnceCell;
use std::collections::HashMap;

use git2::{Commit, Mailmap, Oid, Signature};

use crate::args::Args;
use crate::dates;
use crate::failure::Result;
use crate::output::text;
use crate::repo::{Repo, short_name, subject};

pub const OPTIONS: &str = "
    oneline pretty|format? date= abbrev-commit no-abbrev-commit decorate? no-decorate";

#[derive(PartialEq)]
pub enum Style<'a> {
    OneLine,
    /// `short`, `medium`, `full` or `fuller`.
    Fields(&'a str),
    /// A format string, and whether a newline ends each commit instead of separating commits.
    Template(&'a str, bool),
}

pub struct Pretty<'a> {
    repo: &'a Repo,
    args: &'a Args,
    pub style: Style<'a>,
    date_style: &'a str,
    mailmap: Mailmap,
    decorations: OnceCell<HashMap<Oid, Vec<String>>>,
}

impl<'a> Pretty<'a> {
    pub fn new(repo: &'a Repo, args: &'a Args) -> Result<Self> {
        args.allow("decorate", &["", "short", "no", "auto"])?;
        let name = match args.last_of(&["oneline", "pretty"]) {
            Some("oneline") => "oneline",
            _ => args.value("pretty").unwrap_or("medium"),
        };
        let style = match (name, name.split_once(':')) {
            ("oneline", _) => Style::OneLine,
            ("short" | "medium" | "full" | "fuller", _) => Style::Fields(name),
            ("reference", _) => Style::Template("%h (%s, %ad)", true),
            ("raw" | "email" | "mboxrd", _) => unsupported!("--pretty={name}"),
            (_, Some(("format", template))) => Style::Template(template, false),
            (_, Some(("tformat", template))) => Style::Template(template, true),
            _ if name.is_empty() || name.contains('%') => Style::Template(name, true),
            _ => fatal!("invalid --pretty format: {name}"),
        };
        let usual_dates = if name == "reference" {
            "short"
        } else {
            "default"
        };
        let date_style = args.value("date").unwrap_or(usual_dates);
        let (mailmap, decorations) = (repo.mailmap()?, OnceCell::new());
        Ok(Self {
            repo,
            args,
            style,
            date_style,
            mailmap,
            decorations,
        })
    }

    /// Whether a newline goes between commits.
    pub fn separates(&self) -> bool {
        matches!(self.style, Style::Fields(_) | Style::Template(_, false))
    }

    pub fn text(&self, commit: &Commit) -> Result<String> {
        let abbreviates = self
            .args
            .last_of(&["oneline", "abbrev-commit", "no-abbrev-commit"]);
        let id = match abbreviates {
            None | Some("no-abbrev-commit") => commit.id().to_string(),
            Some(_) => self.short(commit.id())?,
        };
        let decorates = self.args.last_of(&["decorate", "no-decorate"]) == Some("decorate")
            && !matches!(self.args.value("decorate"), Some("no" | "auto"));
        let heading = id + &self.expand(if decorates { "%d" } else { "" }, commit)?;
        match self.style {
            Style::OneLine => Ok(format!("{heading} {}\n", subject(commit))),
            Style::Fields(name) => Ok(format!("commit {heading}\n{}", self.fields(name, commit)?)),
            Style::Template("", _) => Ok(String::new()),
            Style::Template(template, ends) => {
                Ok(self.expand(template, commit)? + if ends { "\n" } else { "" })
            }
        }
    }

    pub fn date(&self, who: &Signature) -> Result<String> {
        dates::format(who.when(), self.date_style)
    }

    fn short(&self, id: Oid) -> Result<String> {
        Ok(match self.args.number("abbrev")? {
            Some(length) => self.repo.abbreviate(id, length),
            None => self.repo.short(id),
        })
    }

    fn fields(&self, name: &str, commit: &Commit) -> Result<String> {
        let merge = if commit.parent_count() > 1 {
            "Merge: %p%n"
        } else {
            ""
        };
        let people = match name {
            "short" => "Author: %aN <%aE>%n",
            "full" => "Author: %aN <%aE>%nCommit: %cN <%cE>%n",
            "fuller" => {
                "Author:     %aN <%aE>%nAuthorDate: %ad%nCommit:     %cN <%cE>%nCommitDate: %cd%n"
            }
            _ => "Author: %aN <%aE>%nDate:   %ad%n",
        };
        let mut fields = self.expand(&format!("{merge}{people}"), commit)?;
        let message = text(commit.message_bytes());
        let lines = message.trim_end().lines().map(str::trim_end);
        let lines = lines.take_while(|line| name != "short" || !line.is_empty());
        for (index, line) in lines.enumerate() {
            fields += if index == 0 { "\n    " } else { "    " };
            fields += &if name == "short" {
                line.to_owned()
            } else {
                expand_tabs(line)
            };
            fields += "\n";
        }
        Ok(fields)
    }

    fn expand(&self, template: &str, commit: &Commit) -> Result<String> {
        let (mut out, mut rest, mut padding) = (String::new(), template, None);
        while let Some((plain, after)) = rest.split_once('%') {
            out += plain;
            let length = placeholder_length(after);
            let (name, after) = after.split_at_checked(length).unwrap_or(("", after));
            rest = after;
            if name.starts_with(['<', '>']) {
                padding = Some(name);
            } else if !name.starts_with('C') {
                // Colours are never on, so colour placeholders expand to nothing.
                let value = self.placeholder(name, commit)?;
                out += &match padding.take() {
                    Some(padding) => pad(value, padding)?,
                    None => value,
                };
            }
        }
        Ok(out + rest)
    }

    fn placeholder(&self, name: &str, commit: &Commit) -> Result<String> {
        let parents = |show: &dyn Fn(Oid) -> Result<String>| -> Result<String> {
            Ok(commit
                .parent_ids()
                .map(show)
                .collect::<Result<Vec<_>>>()?
                .join(" "))
        };
        Ok(match name {
            "H" => commit.id().to_string(),
            "h" => self.short(commit.id())?,
            "T" => commit.tree_id().to_string(),
            "t" => self.short(commit.tree_id())?,
            "P" => parents(&|id| Ok(id.to_string()))?,
            "p" => parents(&|id| self.short(id))?,
            "s" => subject(commit),
            "B" => text(commit.message_raw_bytes()),
            "b" => {
                let message = text(commit.message_bytes());
                let lines = message.split_inclusive('\n');
                let after_subject = lines.skip_while(|line| !line.trim().is_empty());
                after_subject
                    .skip_while(|line| line.trim().is_empty())
                    .collect()
            }
            "D" => self.decorations(commit.id()),
            "d" => match self.decorations(commit.id()) {
                names if names.is_empty() => names,
                names => format!(" ({names})"),
            },
            "n" => "\n".into(),
            "%" | "" => "%".into(),
            _ => match name.split_at_checked(1) {
                Some(("a", field)) => self.person(&commit.author(), field, name)?,
                Some(("c", field)) => self.person(&commit.committer(), field, name)?,
                Some(("x", hex)) if let Ok(byte @ ..128) = u8::from_str_radix(hex, 16) => {
                    char::from(byte).into()
                }
                _ => unsupported!("the placeholder %{name}"),
            },
        })
    }

    fn person(&self, who: &Signature, field: &str, name: &str) -> Result<String> {
        let style = match field {
            "n" => return Ok(text(who.name_bytes())),
            "e" => return Ok(text(who.email_bytes())),
            "N" | "E" => {
                let mapped = self
                    .mailmap
                    .resolve_signature(who)
                    .unwrap_or(who.to_owned());
                return self.person(&mapped, &field.to_lowercase(), name);
            }
            "d" => self.date_style,
            "D" => "rfc",
            "r" => "relative",
            "t" => "unix",
            "i" => "iso",
            "I" => "iso-strict",
            "s" => "short",
            _ => unsupported!("the placeholder %{name}"),
        };
        dates::format(who.when(), style)
    }

    fn decorations(&self, id: Oid) -> String {
        let all = self
            .decorations
            .get_or_init(|| decorations(self.repo).unwrap_or_default());
        all.get(&id).map_or(String::new(), |names| names.join(", "))
    }
}

fn decorations(repo: &Repo) -> Result<HashMap<Oid, Vec<String>>> {
    let (mut all, current) = (HashMap::<Oid, Vec<String>>::new(), repo.head_ref()?);
    for line in std::fs::read_to_string(repo.commondir().join("shallow"))
        .unwrap_or_default()
        .lines()
    {
        all.insert(
            Oid::from_str_ext(line, repo.object_format())?,
            vec!["grafted".into()],
        );
    }
    if let Some(head) = repo.head_commit()? {
        let arrow = current
            .as_ref()
            .map(|name| format!(" -> {}", short_name(name)));
        all.entry(head.id())
            .or_default()
            .push(format!("HEAD{}", arrow.unwrap_or_default()));
    }
    let mut references: Vec<_> = repo.references()?.flatten().collect();
    references.sort_by(|a, b| b.name_bytes().cmp(a.name_bytes()));
    for reference in references {
        let name = text(reference.name_bytes());
        let label = match short_name(&name) {
            _ if Some(&name) == current.as_ref() => continue,
            short if reference.is_tag() => format!("tag: {short}"),
            short if reference.is_branch() || reference.is_remote() => short.to_owned(),
            "stash" => name,
            _ => continue,
        };
        if let Ok(commit) = reference.peel_to_commit() {
            all.entry(commit.id()).or_default().push(label);
        }
    }
    Ok(all)
}

/// The length in bytes of the placeholder that follows a `%`.
fn placeholder_length(rest: &str) -> usize {
    let colours = ["Cred", "Cgreen", "Cblue", "Creset"];
    match rest.as_bytes() {
        [b'C' | b'<' | b'>' | b'w', b'(', ..] | [b'(', ..] => {
            rest.find(')').map_or(0, |end| end + 1)
        }
        [b'C', ..] => colours
            .iter()
            .find(|name| rest.starts_with(*name))
            .map_or(0, |name| name.len()),
        [b'x', ..] => 3,
        [b'a' | b'c' | b'g' | b'G', ..] => 2,
        [first, ..] if first.is_ascii_alphabetic() || b"%+-".contains(first) => 1,
        _ => 0,
    }
}

/// `padding` is as in `<(20,trunc)`.
fn pad(value: String, padding: &str) -> Result<String> {
    let inside = padding.get(2..).unwrap_or_default().trim_end_matches(')');
    let (width, cut) = inside.split_once(',').unwrap_or((inside, ""));
    let (Ok(width), "" | "trunc") = (width.parse::<u16>().map(usize::from), cut) else {
        unsupported!("the placeholder %{padding}");
    };
    Ok(if cut == "trunc" && value.chars().count() > width {
        value
            .chars()
            .take(width.saturating_sub(2))
            .chain("..".chars())
            .collect()
    } else if padding.starts_with('<') {
        format!("{value:<width$}")
    } else {
        format!("{value:>width$}")
    })
}

fn expand_tabs(line: &str) -> String {
    let mut out = String::new();
    for c in line.chars() {
        match c {
            '\t' => out += &" ".repeat(8 - out.chars().count() % 8),
            _ => out.push(c),
        }
    }
    out
}
