//! Reads a task file or a directory of Harbor tasks, and checks every task, before anything runs.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use indexmap::IndexMap;

use super::images::Images;
use super::placeholders::Placeholders;
use crate::harbor::{Found, HarborTask, find_tasks};
use crate::team::{HarborSettings, Task, Team};
use crate::{task_file, text};

const MOST_UNKNOWN_KEYS: usize = 20;
const NO_SPOOL: &str = "cannot keep a temporary copy of the tasks";

/// Tasks that have passed every check: one to a line, each with an id.
///
/// They are a copy, so the user's file may be a pipe, or be edited while the batch runs.
pub struct CheckedTasks {
    pub file: File,
    pub count: u64,
    pub images: Images,
    pub warnings: Vec<String>,
    pub harbor: HarborTasks,
}

/// The batch's Harbor tasks. Empty if its tasks are of any other kind.
#[derive(Debug, Default)]
pub struct HarborTasks {
    /// Each task, or none if it is skipped.
    pub tasks: Vec<Option<Arc<HarborTask>>>,
    /// The id of each that is skipped, and why.
    pub skipped: IndexMap<String, String>,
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
    let mut harbor = HarborTasks::default();
    let warnings = match (path, team.harbor()) {
        (Some(path), Some(settings)) => checker.read_directory(path, settings, &mut harbor)?,
        (None, Some(_)) => bail!("this team needs a directory of Harbor tasks"),
        (Some(path), None) if path != "-" && path.is_dir() => bail!(
            "{} is a directory, and only `cohab run` takes Harbor tasks",
            path.display()
        ),
        (Some(path), None) => checker.read_file(path)?,
        (None, None) => {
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
        harbor,
    })
}

struct Checker<'a> {
    team: &'a Team,
    out: PathBuf,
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

    fn read_directory(
        &mut self,
        root: &Path,
        settings: &HarborSettings,
        harbor: &mut HarborTasks,
    ) -> Result<Vec<String>> {
        let mut placeholders = Placeholders::new(self.team);
        let mut warnings = IndexMap::new();
        let paths = find_tasks(root)?;
        let mut visible: HashSet<PathBuf> = self.team.mounted_directories().cloned().collect();
        for (number, path) in (1..).zip(&paths) {
            let found = Found::read(self.team, settings, path)?;
            let place = || format!("the task {}", path.display());
            for key in found.unknown_keys {
                let key = text::excerpt(&key, 80);
                warnings.entry(key).or_insert_with_key(|key| {
                    format!(
                        "{}: `{key}` is not a key of Harbor's, and has no effect",
                        place()
                    )
                });
            }
            if let Err(reason) = &found.runnable {
                let id = found.fields.field("id").transpose()?.unwrap_or_default();
                harbor.skipped.insert(id, reason.clone());
            } else {
                placeholders.add(&found.fields, place);
                visible.extend(self.check(&found.fields).with_context(place)?);
            }
            harbor.tasks.push(found.runnable.ok().map(Arc::new));
            self.keep(found.fields, number).with_context(place)?;
        }
        refuse_visible_answers(&paths, &visible)?;
        let unknown_keys = warnings.into_values().take(MOST_UNKNOWN_KEYS);
        Ok(unknown_keys.chain(placeholders.finish()?).collect())
    }

    fn add(&mut self, task: Task, number: u64) -> Result<()> {
        self.check(&task)?;
        self.keep(task, number)
    }

    /// Returns the directories that the task's sandboxes get a copy of.
    fn check(&self, task: &Task) -> Result<Vec<PathBuf>> {
        let copied = self.team.check_task(task)?;
        for dir in &copied {
            ensure!(
                !self.out.starts_with(dir),
                "`files` copies {}, which holds --out, so each rollout would see the others' results",
                dir.display()
            );
        }
        Ok(copied)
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

/// `visible` are the directories that the team copies or mounts.
fn refuse_visible_answers(tasks: &[PathBuf], visible: &HashSet<PathBuf>) -> Result<()> {
    let hidden = tasks
        .iter()
        .flat_map(|task| ["tests", "solution"].map(|name| task.join(name)));
    for hidden in hidden.filter_map(|path| path.canonicalize().ok()) {
        if let Some(directory) = hidden.ancestors().find(|path| visible.contains(*path)) {
            bail!(
                "the team's `files` or `mounts` has {}, so the agent would see {}",
                directory.display(),
                hidden.display()
            );
        }
    }
    Ok(())
}
