//! Reads a task file and checks every task, before anything runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::images::Images;
use super::placeholders::Placeholders;
use crate::team::{Task, Team};
use crate::{task_file, text};

const NO_SPOOL: &str = "cannot keep a temporary copy of the tasks";

/// Tasks that have passed every check: one to a line, each with an id.
///
/// They are a copy, so the user's file may be a pipe, or be edited while the batch runs.
pub struct CheckedTasks {
    pub file: File,
    pub count: u64,
    pub images: Images,
    pub warnings: Vec<String>,
}

/// Without `path` there is one task, which has only its id.
pub fn check(team: &Team, path: Option<&Path>, out: &Path) -> Result<CheckedTasks> {
    let mut checker = Checker {
        team,
        out: out.canonicalize().or_else(|_| std::path::absolute(out))?,
        first_lines: HashMap::new(),
        images: Images::default(),
        copy: BufWriter::new(tempfile::tempfile().context(NO_SPOOL)?),
    };
    let warnings = match path {
        Some(path) => checker.read_file(path)?,
        None => {
            team.check_task(&Task::none())?;
            let mut task = Task::none();
            task.set_default_id(1)?;
            checker.keep(task, 1)?;
            Vec::new()
        }
    };
    let mut file = checker
        .copy
        .into_inner()
        .map_err(io::Error::from)
        .context(NO_SPOOL)?;
    file.rewind()?;
    let count = checker.first_lines.len() as u64;
    Ok(CheckedTasks {
        file,
        count,
        images: checker.images,
        warnings,
    })
}

struct Checker<'a> {
    team: &'a Team,
    out: std::path::PathBuf,
    /// The line that has each id.
    first_lines: HashMap<Box<str>, u64>,
    images: Images,
    copy: BufWriter<File>,
}

impl Checker<'_> {
    fn read_file(&mut self, path: &Path) -> Result<Vec<String>> {
        let name = task_file::name(path);
        let mut placeholders = Placeholders::new(self.team);
        task_file::read(path, &mut |task, line| {
            placeholders.add(&task, || format!("{name}, line {line}"));
            self.add(task, line)
        })?;
        ensure!(!self.first_lines.is_empty(), "{name} holds no tasks");
        placeholders.finish()
    }

    fn add(&mut self, task: Task, number: u64) -> Result<()> {
        for dir in self.team.check_task(&task)? {
            ensure!(
                !self.out.starts_with(&dir),
                "`files` copies {}, which holds --out, so each rollout would see the others' results",
                dir.display()
            );
        }
        self.keep(task, number)
    }

    fn keep(&mut self, task: Task, number: u64) -> Result<()> {
        let json = task.id().map_or("", |id| id.get());
        let shown = || text::excerpt(json, 80);
        ensure!(
            json.starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit()),
            "the id {} is not a string or a number",
            shown()
        );
        let id = task.field("id").transpose()?.unwrap_or_default();
        if let Some(first) = self.first_lines.insert(id.into(), number) {
            bail!("the id {} is repeated: line {first} has it too", shown());
        }
        if let Some(image) = self.team.image(&task)? {
            self.images.push(image);
        }
        let written = serde_json::to_writer(&mut self.copy, &task);
        written.map_err(io::Error::from).context(NO_SPOOL)?;
        self.copy.write_all(b"\n").context(NO_SPOOL)
    }
}
