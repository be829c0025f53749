//! Reads a team file and checks it. Every error gives the line.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cohab::{Limit, LimitsSpec, NetworkSpec, Policy, SandboxSpec, SecretSpec};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use super::content;
use super::model::{
    Entry, EntryRef, HarborSettings, ProgramName, SandboxSettings, Setup, Team, existing_directory,
};
use super::order::refuse_cycles;
use super::schema::{self, Table, Text};
use super::source::{Place, Source, read_text, refuse_too_many_values};
use super::template::Template;
use crate::text;

impl Team {
    /// Reads and checks the team file at `path`.
    ///
    /// # Errors
    /// If it cannot be read, or has a mistake. The message gives the line.
    pub fn load(path: &Path) -> crate::error::Result<Self> {
        Self::parse(&read_text(path)?, path)
    }

    /// Reads and checks a team file whose entries are to be the agent of Harbor tasks.
    ///
    /// # Errors
    /// As [`load`](Self::load), and if it sets what each task does, such as the image.
    pub fn load_for_harbor(path: &Path, settings: HarborSettings) -> crate::error::Result<Self> {
        Ok(parse(&read_text(path)?, path, Some(settings))?)
    }

    /// Checks `text` as if it were the team file at `path`, whose directory must exist.
    ///
    /// # Errors
    /// If it has a mistake. The message gives the line.
    pub fn parse(text: &str, path: &Path) -> crate::error::Result<Self> {
        Ok(parse(text, path, None)?)
    }
}

fn parse(text: &str, path: &Path, harbor: Option<HarborSettings>) -> Result<Team> {
    // TOML would keep CRLF inside multi-line strings, where it breaks scripts.
    let text = &text.replace("\r\n", "\n");
    refuse_too_many_values(path, text)?;
    let source = Source::new(path, text);
    let base = std::path::absolute(path)
        .and_then(|path| path.with_file_name("").canonicalize())
        .with_context(|| format!("cannot open the directory of {}", path.display()))?;
    let document = DeTable::parse(text).map_err(|error| source.parse_error(&error))?;
    let content = content::to_json(document.get_ref())?;
    let [written, written_setup] = ["sandbox", "setup"].map(|table| {
        let written = document.get_ref().get(table).cloned();
        written.unwrap_or_else(|| Spanned::new(0..0, DeValue::Table(DeTable::new())))
    });
    let file = schema::TeamFile::deserialize(Deserializer::from(document))
        .map_err(|error| source.parse_error(&error))?;
    let is_oracle = harbor.as_ref().is_some_and(|harbor| harbor.oracle);
    ensure!(
        !file.agents.is_empty() || is_oracle,
        "{} has no agents; add a table such as [agents.solver] with a `program`",
        path.display()
    );

    let checker = Checker {
        source,
        base,
        agents: &file.agents,
    };
    let (mut sandbox, policy) = checker.sandbox(file.sandbox, Written(&written))?;
    let setup = file
        .setup
        .map(|setup| checker.setup(setup, Written(&written_setup), &sandbox));
    let setup = setup.transpose()?;
    if harbor.is_some() {
        checker.refuse_what_tasks_set(&sandbox, Written(&written), &file.score)?;
    }
    let user = file.agents.values().find_map(|entry| entry.user.as_ref());
    if let (Some(user), None, None) = (user, &sandbox.image, &harbor) {
        let message = "`user` needs an `image` under [sandbox]";
        return Err(checker.source.place(user).error(message));
    }
    let secrets = sandbox.spec.secrets.iter().map(|secret| &*secret.name);
    let secrets = secrets.collect();
    let entries = file.agents.iter();
    let entries = entries.map(|(name, entry)| checker.entry(name, entry, &secrets, &policy));
    let mut entries = entries.collect::<Result<Vec<_>>>()?;
    refuse_cycles(&entries)?;
    if is_oracle {
        // Drop the agents, so that checking tasks needs neither their programs nor their keys.
        entries.clear();
        sandbox.spec.secrets.clear();
    }
    let score = file.score.as_ref().map(|name| checker.find(name));
    Ok(Team {
        path: path.to_owned(),
        content,
        limit_overrides: Vec::new(),
        harbor,
        sandbox,
        setup,
        entries,
        score: score.transpose()?,
        base: checker.base,
    })
}

/// A part of a table as it is written, kept for its line number, which a [`SandboxSpec`] lacks.
#[derive(Clone, Copy)]
struct Written<'a>(&'a Spanned<DeValue<'a>>);

impl Written<'_> {
    fn key(self, key: &str) -> Self {
        self.0.get_ref().get(key).map_or(self, Self)
    }

    fn item(self, index: usize) -> Self {
        self.0.get_ref().get(index).map_or(self, Self)
    }
}

struct Checker<'a> {
    source: Source<'a>,
    base: PathBuf,
    agents: &'a Table<schema::Entry>,
}

impl Checker<'_> {
    fn at(&self, written: Written) -> Place {
        self.source.place(written.0)
    }

    /// Checks what can be checked now, and takes out what a task or a host must fill in.
    fn sandbox(
        &self,
        mut spec: SandboxSpec,
        written: Written,
    ) -> Result<(SandboxSettings, Policy)> {
        let network_as_written = spec.network.clone();
        let policy = self.network(&mut spec.network, written.key("network"))?;
        let secret_places = self.secrets(&spec.secrets, written.key("secrets"))?;
        if let Some(dir) = &mut spec.dir {
            let place = self.at(written.key("dir"));
            if spec.files.is_some() {
                return Err(place.error("give `files` (copied) or `dir` (used in place), not both"));
            }
            *dir = self.directory(dir, &place)?;
        }
        for (index, mount) in spec.mounts.iter_mut().enumerate() {
            let place = self.at(written.key("mounts").item(index).key("host"));
            mount.host = self.directory(&mount.host, &place)?;
        }

        let nobody = HashSet::new();
        let files = spec.files.take().map(|files| {
            let place = self.at(written.key("files"));
            template(&files.to_string_lossy(), place, &nobody)
        });
        let image = spec.image.take();
        let image = image.map(|image| template(&image, self.at(written.key("image")), &nobody));
        let env = std::mem::take(&mut spec.env).into_iter();
        let env = env.map(|(name, value)| {
            let place = self.at(written.key("env").key(&name));
            variable(name, &value, place, &nobody)
        });
        let programs = std::mem::take(&mut spec.programs).into_iter();
        let programs = programs.map(|(name, text)| {
            let place = self.at(written.key("programs").key(&name));
            (name, ProgramName { text, place })
        });
        let settings = SandboxSettings {
            image: image.transpose()?,
            files: files.transpose()?,
            env: env.collect::<Result<_>>()?,
            programs: programs.collect(),
            secret_places,
            network_as_written,
            spec,
        };
        Ok((settings, policy))
    }

    fn refuse_what_tasks_set(
        &self,
        sandbox: &SandboxSettings,
        written: Written,
        score: &Option<Text>,
    ) -> Result<()> {
        let (place, message) = if let Some(image) = &sandbox.image {
            (
                image.place.clone(),
                "a Harbor task brings its own image; remove `image`",
            )
        } else if let Some(score) = score {
            (
                self.source.place(score),
                "a Harbor task's tests give the score; remove `score`",
            )
        } else if sandbox.spec.dir.is_some() {
            (
                self.at(written.key("dir")),
                "a Harbor task's image is the workspace; remove `dir`",
            )
        } else if let Some(requires) = self.agents.values().find_map(|it| it.requires.as_ref()) {
            (
                self.source.place(requires),
                "a Harbor task adds to the policy; remove `requires`",
            )
        } else {
            return Ok(());
        };
        Err(place.error(message))
    }

    fn setup(
        &self,
        setup: schema::Setup,
        written: Written,
        sandbox: &SandboxSettings,
    ) -> Result<Setup> {
        let place = self.source.place(&setup.run);
        if sandbox.spec.dir.is_some() {
            return Err(
                place.error("a set-up makes a copy of the files, so give `files`, not `dir`")
            );
        }
        let mut network = setup.network;
        self.network(&mut network, written.key("network"))?;
        let secrets = setup.secrets.into_iter();
        let secrets: Vec<_> = secrets
            .map(|(name, rules)| SecretSpec::new(name, rules))
            .collect();
        self.secrets(&secrets, written.key("secrets"))?;
        if let Some(timeout) = &setup.timeout {
            let checked = LimitsSpec::default().set(Limit::Timeout, timeout.get_ref());
            checked.map_err(|error| self.source.place(timeout).error(error))?;
        }
        Ok(Setup {
            run: template(setup.run.get_ref(), place, &HashSet::new())?,
            network,
            secrets,
            timeout: setup.timeout.map(Text::into_inner),
        })
    }

    /// Checks the rules, and makes the paths absolute.
    fn network(&self, network: &mut NetworkSpec, written: Written) -> Result<Policy> {
        for file in &mut network.ca {
            *file = self.base.join(&file);
        }
        policy(
            self.rules(&network.allow, written.key("allow")),
            self.rules(&network.block, written.key("block")),
        )
    }

    /// Checks the rules, and returns each secret's place.
    fn secrets(&self, secrets: &[SecretSpec], written: Written) -> Result<Vec<Place>> {
        let check = |secret: &SecretSpec| {
            let rules = written.key(&secret.name);
            policy(self.rules(&secret.rules, rules), Vec::new())?;
            Ok(self.at(rules))
        };
        secrets.iter().map(check).collect()
    }

    fn rules<'r>(&self, rules: &'r [String], written: Written) -> Vec<(&'r str, Place)> {
        let rules = rules.iter().enumerate();
        rules
            .map(|(index, rule)| (&**rule, self.at(written.item(index))))
            .collect()
    }

    fn directory(&self, path: &Path, place: &Place) -> Result<PathBuf> {
        existing_directory(&self.base, path).with_context(|| place.clone())
    }

    fn entry(
        &self,
        name: &Text,
        entry: &schema::Entry,
        secrets: &HashSet<&str>,
        policy: &Policy,
    ) -> Result<Entry> {
        let place = |text: &Text| self.source.place(text);
        let is_forbidden = |c: char| c.is_control() || c == '#';
        if name.get_ref().is_empty() || name.get_ref().contains(is_forbidden) {
            let message = "an agent's name must not be empty, or hold `#` or control characters";
            return Err(place(name).error(message));
        }
        if let Some(requires) = &entry.requires {
            self.check_requirement(name, requires, policy)?;
        }
        let mut wanted = entry.secrets.iter();
        if let Some(secret) = wanted.find(|name| !secrets.contains(&**name.get_ref())) {
            let message = format!("there is no secret {secret} in `secrets` under [sandbox]");
            return Err(place(secret).error(message));
        }
        if let Some(files) = entry.files.as_ref().filter(|_| !entry.fork) {
            let message = "`files` on an agent needs `fork = true`, or every agent would see them";
            return Err(place(files).error(message));
        }

        let after = entry.after.iter().map(|name| self.find(name));
        let earlier = entry.after.iter().map(|name| &**name.get_ref()).collect();
        let text = |text: &Text| template(text.get_ref(), place(text), &earlier);
        let env = entry.env.iter().map(|(name, value)| {
            variable(name.to_string(), value.get_ref(), place(value), &earlier)
        });
        let files = entry.files.as_ref();
        let files = files.map(|files| template(files.get_ref(), place(files), &HashSet::new()));
        Ok(Entry {
            name: name.to_string(),
            program: ProgramName {
                text: entry.program.to_string(),
                place: place(&entry.program),
            },
            after: after.collect::<Result<_>>()?,
            args: entry.args.iter().map(text).collect::<Result<_>>()?,
            env: env.collect::<Result<_>>()?,
            message: entry.message.as_ref().map(text).transpose()?,
            secrets: entry.secrets.iter().map(Text::to_string).collect(),
            fork: entry.fork,
            user: entry.user.as_ref().map(Text::to_string),
            files: files.transpose()?,
        })
    }

    fn check_requirement(
        &self,
        name: &Text,
        requires: &Spanned<schema::Requirement>,
        actual: &Policy,
    ) -> Result<()> {
        let schema::Requirement { allow, block } = requires.get_ref();
        let [allow, block] = [allow, block].map(|rules| {
            let rules = rules.iter();
            rules
                .map(|rule| (&**rule.get_ref(), self.source.place(rule)))
                .collect()
        });
        let required = policy(allow, block)?;
        let brief = |policy: &Policy| text::shorten(&policy.to_string(), 200);
        ensure!(
            required == *actual,
            "{}: {name} requires the network policy {}, but the sandbox's is {}",
            self.source.place(requires),
            brief(&required),
            brief(actual)
        );
        Ok(())
    }

    fn find(&self, name: &Text) -> Result<EntryRef> {
        let place = self.source.place(name);
        let Some(index) = self.agents.get_index_of(name) else {
            let known = text::list(self.agents.keys().map(|name| &**name.get_ref()), ", ");
            let name = text::excerpt(name.get_ref(), 80);
            return Err(place.error(format!("there is no agent `{name}`; there are {known}")));
        };
        Ok(EntryRef { index, place })
    }
}

/// Parses the rules. If they are refused, tries each alone to find the line at fault.
fn policy(allow: Vec<(&str, Place)>, block: Vec<(&str, Place)>) -> Result<Policy> {
    let make = |allow: &[(&str, Place)], block: &[(&str, Place)]| {
        let [allow, block] = [allow, block].map(|rules| rules.iter().map(|(rule, _)| *rule));
        Policy::new(allow, block)
    };
    make(&allow, &block).or_else(|error| {
        for rule in allow.chunks(1) {
            make(rule, &[]).map_err(|error| rule[0].1.error(error))?;
        }
        for rule in block.chunks(1) {
            make(&[], rule).map_err(|error| rule[0].1.error(error))?;
        }
        Err(error.into())
    })
}

fn variable(
    name: String,
    value: &str,
    place: Place,
    after: &HashSet<&str>,
) -> Result<(String, Template)> {
    if name.is_empty() || name.contains(['=', '\0']) {
        return Err(place.error(format!("{name:?} cannot be a variable's name")));
    }
    Ok((name, template(value, place, after)?))
}

/// A template that may use the results of the entries in `after`.
fn template(text: &str, place: Place, after: &HashSet<&str>) -> Result<Template> {
    let template = Template::parse(text, place)?;
    if let Some(name) = template.entries().find(|name| !after.contains(name)) {
        return Err(template.place.error(format!(
            "only the `message`, `args` and `env` of an agent with `{name}` in its `after` \
             can use that agent's result"
        )));
    }
    Ok(template)
}
