//! Reads a task file and checks every line, before anything runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::images::Images;
use crate::team::{Task, Team};
use crate::text;

const LONGEST_LINE_MIB: u64 = 64;
const NO_SPOOL: &str = "cannot keep a temporary copy of the tasks";

/// Tasks that have passed every check: one to a line, each with an id.
///
/// They are a copy, so the user's file may be a pipe, or be edited while the batch runs.
pub struct CheckedTasks {
    pub file: File,
    pub count: u64,
    pub images: Images,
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
    match path {
        Some(path) => checker.read_file(path)?,
        None => {
            team.check_task(&Task::none())?;
            checker.keep(Task::none(), 1)?;
        }
    }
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
    fn read_file(&mut self, path: &Path) -> Result<()> {
        let shown = path.display();
        let cannot_read = || format!("cannot read the task file {shown}");
        let mut reader = BufReader::new(File::open(path).with_context(cannot_read)?);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            let mut limited = (&mut reader).take((LONGEST_LINE_MIB << 20) + 1);
            if limited
                .read_until(b'\n', &mut line)
                .with_context(cannot_read)?
                == 0
            {
                break;
            }
            self.read_line(&line, number)
                .with_context(|| format!("{shown}, line {number}"))?;
        }
        ensure!(!self.first_lines.is_empty(), "{shown} holds no tasks");
        Ok(())
    }

    fn read_line(&mut self, line: &[u8], number: u64) -> Result<()> {
        ensure!(
            line.len() as u64 <= LONGEST_LINE_MIB << 20,
            "a task cannot be over {LONGEST_LINE_MIB} MiB; put large inputs in `files`"
        );
        let line = str::from_utf8(line)
            .ok()
            .filter(|line| !line.contains('\0'));
        let line = line.context("this is not UTF-8 text; save the task file as UTF-8")?;
        // Files that were joined together have a byte-order mark on later lines too.
        let line = line.trim_start_matches('\u{feff}').trim_end();
        if line.is_empty() {
            return Ok(());
        }
        let mut task = Task::parse(line)?;
        task.set_default_id(number)?;
        for dir in self.team.check_task(&task)? {
            ensure!(
                !self.out.starts_with(&dir),
                "`files` copies {}, which holds --out, so each rollout would see the others' results",
                dir.display()
            );
        }
        self.keep(task, number)
    }

    fn keep(&mut self, mut task: Task, number: u64) -> Result<()> {
        task.set_default_id(number)?;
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
