//! Reads a team file and checks it. Every error gives the line.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cohab::{Gate, Limits, Policy};
use toml::Spanned;

use super::model::{
    Entry, Mount, ProgramName, SandboxSettings, Secret, Team, Workspace, existing_directory,
};
use super::schema::{self, Paths, Quantity, Table, Text};
use super::template::Template;
use crate::terminal;

const MOST_MIB: u64 = 16;

impl Team {
    /// Reads and checks the team file at `path`.
    pub fn load(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        let source = Source::new(path, &text)?;
        let parse_error = |error| source.parse_error(&text, error);
        let file: schema::TeamFile = toml::from_str(&text).map_err(parse_error)?;
        ensure!(
            !file.agents.is_empty(),
            "{} has no agents; add a table such as [agents.solver] with a `program`",
            path.display()
        );
        let policy = source.policy(&file.sandbox.network.allow, &file.sandbox.network.block)?;
        let sandbox = source.sandbox(&file.sandbox)?;
        let entries = file.agents.iter();
        let entries = entries.map(|(name, entry)| source.entry(name, entry, &file, &policy));
        let entries = entries.collect::<Result<Vec<_>>>()?;
        refuse_cycles(&entries)?;
        let score = file.score.as_ref().map(|name| source.find(name, &file));
        Ok(Self {
            path: path.to_owned(),
            content: toml::from_str(&text).map_err(parse_error)?,
            limit_overrides: Vec::new(),
            sandbox,
            entries,
            score: score.transpose()?,
            base: source.base,
        })
    }
}

fn read_text(path: &Path) -> Result<String> {
    let shown = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read the team file {shown}"))?;
    ensure!(
        bytes.len() as u64 <= MOST_MIB << 20,
        "{shown} is over {MOST_MIB} MiB, which is too large for a team file"
    );
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()]
            .split(|byte| *byte == b'\n')
            .count();
        anyhow!("{shown}, line {line}: this is not UTF-8 text; save the team file as UTF-8")
    })?;
    // TOML would keep CRLF inside multi-line strings, where it breaks scripts.
    Ok(text.replace("\r\n", "\n"))
}

struct Source<'a> {
    path: &'a Path,
    base: PathBuf,
    line_ends: Vec<usize>,
}

impl<'a> Source<'a> {
    fn new(path: &'a Path, text: &str) -> Result<Self> {
        let base = std::path::absolute(path)
            .and_then(|path| path.with_file_name("").canonicalize())
            .with_context(|| format!("cannot open the directory of {}", path.display()))?;
        let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
        Ok(Self {
            path,
            base,
            line_ends,
        })
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.line_ends.partition_point(|end| *end < offset)
    }

    fn place<T>(&self, value: &Spanned<T>) -> String {
        format!(
            "{}, line {}",
            self.path.display(),
            self.line(value.span().start)
        )
    }

    fn error<T>(&self, value: &Spanned<T>, message: impl Display) -> anyhow::Error {
        anyhow!("{}: {message:#}", self.place(value))
    }

    fn parse_error(&self, text: &str, error: toml::de::Error) -> anyhow::Error {
        let (path, mut message) = (self.path.display(), error.message());
        if message.starts_with("unknown field `score`") {
            message = "`score` must come before the first table";
        }
        let Some(line) = error.span().map(|span| self.line(span.start)) else {
            return anyhow!("{path}: {message}");
        };
        let quoted = terminal::excerpt(text.lines().nth(line - 1).unwrap_or_default(), 100);
        // Text from a web page has spaces that TOML refuses and that nobody could see here.
        let quoted = quoted.replace('\u{a0}', r"\u{a0}");
        anyhow!("{path}, line {line}: {message}\n  {quoted}")
    }

    fn sandbox(&self, sandbox: &schema::Sandbox) -> Result<SandboxSettings> {
        let workspace = match (&sandbox.files, &sandbox.dir) {
            (Some(_), Some(dir)) => {
                let message = "give `files` (copied) or `dir` (used in place), not both";
                return Err(self.error(dir, message));
            }
            (Some(files), None) => Workspace::CopyOf(self.template(files, &[])?),
            (None, Some(dir)) => Workspace::InPlace(self.directory(dir)?),
            (None, None) => Workspace::Empty,
        };
        let mounts = sandbox.mounts.iter().map(|mount| {
            Ok(Mount {
                host: self.directory(&mount.host)?,
                guest: mount.guest.get_ref().clone(),
                read_only: mount.read_only,
            })
        });
        let secrets = sandbox.secrets.iter().map(|(name, rules)| {
            self.policy(rules, &[])?;
            Ok(Secret {
                name: name.get_ref().clone(),
                rules: strings(rules),
                place: self.place(name),
            })
        });
        let programs = sandbox.programs.iter();
        let programs = programs.map(|(name, path)| (name.get_ref().clone(), self.program(path)));
        let network = &sandbox.network;
        let gate = network.gate.as_ref().map(|gate| {
            let parsed = gate.get_ref().parse::<Gate>();
            parsed.map_err(|error| self.error(gate, error))
        });
        let ca_files = match &network.ca {
            Some(Paths::One(path)) => std::slice::from_ref(path),
            Some(Paths::Many(paths)) => paths.as_slice(),
            None => &[],
        };
        Ok(SandboxSettings {
            workspace,
            mounts: mounts.collect::<Result<_>>()?,
            env: self.env(&sandbox.env, &[])?,
            allow: strings(&network.allow),
            block: strings(&network.block),
            gate: gate.transpose()?.unwrap_or_default(),
            ca_files: ca_files.iter().map(|path| self.base.join(path)).collect(),
            limits: self.limits(&sandbox.limits)?,
            programs: programs.collect(),
            secrets: secrets.collect::<Result<_>>()?,
        })
    }

    fn limits(&self, table: &Table<Quantity>) -> Result<Limits> {
        let mut limits = Limits::default();
        for (name, quantity) in table {
            let text = match quantity {
                Quantity::Number(number) => &number.to_string(),
                Quantity::Text(text) => text,
            };
            let limit = name.get_ref().parse();
            let set = limit.and_then(|limit| limits.set(limit, text));
            set.map_err(|error| self.error(name, error))?;
        }
        Ok(limits)
    }

    /// Tries each rule alone first, to give its line.
    fn policy(&self, allow: &[Text], block: &[Text]) -> Result<Policy> {
        for rule in allow {
            let alone = Policy::new(vec![rule.get_ref().clone()], strings(&[]));
            alone.map_err(|error| self.error(rule, error))?;
        }
        for rule in block {
            let alone = Policy::new(strings(&[]), vec![rule.get_ref().clone()]);
            alone.map_err(|error| self.error(rule, error))?;
        }
        Ok(Policy::new(strings(allow), strings(block))?)
    }

    fn entry(
        &self,
        name: &Text,
        entry: &schema::Entry,
        file: &schema::TeamFile,
        policy: &Policy,
    ) -> Result<Entry> {
        if name.get_ref().is_empty()
            || name
                .get_ref()
                .contains(|c: char| c.is_control() || c == '#')
        {
            let message = "an agent's name must not be empty, or hold `#` or control characters";
            return Err(self.error(name, message));
        }
        if let Some(requires) = &entry.requires {
            let required = self.policy(&requires.get_ref().allow, &requires.get_ref().block)?;
            ensure!(
                required == *policy,
                "{}: {name} requires the network policy {required}, but the sandbox's is {policy}",
                self.place(requires)
            );
        }
        let declared = &file.sandbox.secrets;
        if let Some(secret) = entry
            .secrets
            .iter()
            .find(|name| !declared.contains_key(*name))
        {
            let message = format!("there is no secret {secret} in `secrets` under [sandbox]");
            return Err(self.error(secret, message));
        }
        if let Some(files) = entry.files.as_ref().filter(|_| !entry.fork) {
            let message = "`files` on an agent needs `fork = true`, or every agent would see them";
            return Err(self.error(files, message));
        }
        let after = entry.after.iter().map(|name| self.find(name, file));
        let template = |text| self.template(text, &entry.after);
        let files = entry.files.as_ref().map(|files| self.template(files, &[]));
        Ok(Entry {
            name: name.get_ref().clone(),
            program: self.program(&entry.program),
            after: after.collect::<Result<_>>()?,
            args: entry.args.iter().map(template).collect::<Result<_>>()?,
            env: self.env(&entry.env, &entry.after)?,
            message: entry.message.as_ref().map(template).transpose()?,
            secrets: strings(&entry.secrets),
            fork: entry.fork,
            files: files.transpose()?,
        })
    }

    fn find(&self, name: &Text, file: &schema::TeamFile) -> Result<(usize, String)> {
        let Some(index) = file.agents.get_index_of(name) else {
            let known = strings(&file.agents.keys().cloned().collect::<Vec<_>>()).join(", ");
            return Err(self.error(
                name,
                format!("there is no agent `{name}`; there are {known}"),
            ));
        };
        Ok((index, self.place(name)))
    }

    fn program(&self, program: &Text) -> ProgramName {
        ProgramName {
            text: program.get_ref().clone(),
            place: self.place(program),
        }
    }

    fn directory(&self, path: &Text) -> Result<PathBuf> {
        existing_directory(&self.base, path.get_ref()).map_err(|error| self.error(path, error))
    }

    fn env(&self, env: &Table<Text>, after: &[Text]) -> Result<Vec<(String, Template)>> {
        let variables = env.iter().map(|(key, value)| {
            let name = key.get_ref();
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(self.error(key, format!("{name:?} cannot be a variable's name")));
            }
            Ok((name.clone(), self.template(value, after)?))
        });
        variables.collect()
    }

    /// A template that may use the results of the entries in `after`.
    fn template(&self, text: &Text, after: &[Text]) -> Result<Template> {
        let template = Template::parse(text.get_ref(), self.place(text))?;
        let waits_for = |name: &&str| after.iter().any(|known| known.get_ref() == name);
        if let Some(name) = template.entries().find(|name| !waits_for(name)) {
            bail!(
                "{}: only the `message`, `args` and `env` of an agent with `{name}` in its `after` \
                 can use that agent's result",
                template.place
            );
        }
        Ok(template)
    }
}

fn strings(texts: &[Text]) -> Vec<String> {
    texts.iter().map(|text| text.get_ref().clone()).collect()
}

fn refuse_cycles(entries: &[Entry]) -> Result<()> {
    let mut waits: Vec<usize> = entries.iter().map(|entry| entry.after.len()).collect();
    let mut dependants = vec![Vec::new(); entries.len()];
    for (index, entry) in entries.iter().enumerate() {
        entry
            .after
            .iter()
            .for_each(|(first, _)| dependants[*first].push(index));
    }
    let mut ready: Vec<usize> = (0..entries.len())
        .filter(|index| waits[*index] == 0)
        .collect();
    while let Some(done) = ready.pop() {
        for &dependant in &dependants[done] {
            waits[dependant] -= 1;
            if waits[dependant] == 0 {
                ready.push(dependant);
            }
        }
    }

    // Each entry that is left waits for another that is left, so following them must loop.
    let mut path = indexmap::IndexSet::new();
    let mut next = waits.iter().position(|count| *count > 0);
    while let Some(index) = next {
        path.insert(index);
        let link = entries[index]
            .after
            .iter()
            .find(|(first, _)| waits[*first] > 0);
        if let Some((first, place)) = link
            && let Some(start) = path.get_index_of(first)
        {
            let cycle = path.iter().skip(start).chain([first]);
            let names: Vec<_> = cycle.map(|index| entries[*index].name.as_str()).collect();
            bail!(
                "{place}: `after` has a cycle: {}",
                names.join(" waits for ")
            );
        }
        next = link.map(|(first, _)| *first);
    }
    Ok(())
}
