//! Finds the tasks in a directory, and reads each.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::config::Config;
use super::plan::{Plan, Planner, Skip};
use crate::file_digest::{PORTABLE_MODE, digest};
use crate::team::{HarborSettings, Task, Team, parse_toml};

const CONFIG: &str = "task.toml";
const INSTRUCTION: &str = "instruction.md";
/// Everything of a task that is read.
const PARTS: [&str; 5] = [CONFIG, INSTRUCTION, "environment", "tests", "solution"];
const LONGEST_TEXT_MIB: u64 = 4;

/// A task that can run.
#[derive(Debug)]
pub struct HarborTask {
    pub(super) plan: Plan,
}

/// A task as it was read.
pub struct Found {
    /// What placeholders can use, and a digest by which a batch knows that the task has changed.
    pub fields: Task,
    /// The task, or why it is skipped.
    pub runnable: Result<HarborTask, String>,
    pub unknown_keys: Vec<String>,
}

/// The directories of the tasks in `root`, by name, or `root` itself if it is one.
pub fn find_tasks(root: &Path) -> Result<Vec<PathBuf>> {
    let shown = root.display();
    if root.join(CONFIG).exists() {
        return Ok(vec![root.to_owned()]);
    }
    let entries = fs::read_dir(root).and_then(|entries| {
        let paths = entries.map(|entry| Ok(entry?.path()));
        paths.collect::<std::io::Result<Vec<_>>>()
    });
    let mut tasks = entries.with_context(|| format!("cannot read {shown}"))?;
    // Keep a directory with only an instruction too, so that its missing settings are reported.
    tasks.retain(|path| path.join(CONFIG).exists() || path.join(INSTRUCTION).exists());
    tasks.sort();
    ensure!(
        !tasks.is_empty(),
        "{shown} holds no Harbor tasks: neither it nor a directory in it has a {CONFIG}"
    );
    Ok(tasks)
}

impl Found {
    pub fn read(team: &Team, settings: &HarborSettings, path: &Path) -> Result<Self> {
        let place = || format!("the task {}", path.display());
        let directory = path.canonicalize().with_context(place)?;
        let parts = PARTS.map(|part| directory.join(part));
        let parts: Vec<_> = parts.into_iter().filter(|part| part.exists()).collect();
        let scripts = ["tests/test.sh", "solution/solve.sh"].map(|script| directory.join(script));
        for part in parts.iter().chain(&scripts) {
            ensure!(
                part.canonicalize()
                    .map_or(true, |real| real.starts_with(&directory)),
                "{} is a link that leads out of its task",
                part.display()
            );
        }
        let config_path = path.join(CONFIG);
        let config: Config = parse_toml(&config_path, &read_text(&config_path)?)?;
        let planner = Planner {
            team,
            settings,
            directory: &directory,
        };
        let runnable = match planner.plan(&config).map_err(anyhow::Error::downcast) {
            Ok(plan) => Ok(HarborTask { plan }),
            Err(Ok(Skip(reason))) => Err(reason),
            Err(Err(mistake)) => return Err(mistake.context(place())),
        };

        let mut fields = Task::none();
        let name = path.file_name().or(directory.file_name());
        fields.set("id", name.unwrap_or_default().to_string_lossy())?;
        if runnable.is_ok() || path.join(INSTRUCTION).exists() {
            let text = read_text(&path.join(INSTRUCTION))?;
            fields.set("instruction", without_canary(&text))?;
        }
        fields.set("metadata", to_json(&config.metadata.clone().into()))?;
        fields.set("digest", digest(parts, PORTABLE_MODE)?)?;
        Ok(Self {
            fields,
            runnable,
            unknown_keys: config.unknown_keys(),
        })
    }
}

/// Converts TOML to JSON. A date becomes its text, since serde would give an internal table.
fn to_json(value: &toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.iter().map(to_json).collect(),
        toml::Value::Table(table) => table
            .iter()
            .map(|(key, value)| (key, to_json(value)))
            .collect(),
        plain => serde_json::json!(plain),
    }
}

fn read_text(path: &Path) -> Result<String> {
    let (shown, mut bytes) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| {
            file.take((LONGEST_TEXT_MIB << 20) + 1)
                .read_to_end(&mut bytes)
        })
        .with_context(|| format!("cannot read {shown}"))?;
    ensure!(
        bytes.len() as u64 <= LONGEST_TEXT_MIB << 20,
        "{shown} is over {LONGEST_TEXT_MIB} MiB"
    );
    let text = String::from_utf8(bytes).ok();
    let text = text.with_context(|| format!("{shown} is not UTF-8 text; save it as UTF-8"))?;
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

/// Benchmarks open with comments that mark them as not for training, which no agent should see.
fn without_canary(text: &str) -> String {
    let is_canary = |line: &&str| {
        let line = line.trim().to_lowercase();
        let is_comment =
            line.starts_with('#') || (line.starts_with("<!--") && line.ends_with("-->"));
        is_comment && line.contains("canary")
    };
    let lines = text.split_inclusive('\n').skip_while(is_canary);
    lines.skip_while(|line| line.trim().is_empty()).collect()
}
