//! Shares a directory's files among workers, and writes a report from their results.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::{fs, io};

use cohab_guest::{Answer, Command};

use crate::environment::variable;
use crate::worker::Measurement;

const REPORT: &str = "/report.txt";
const KINDS_SHOWN: usize = 10;
const FILES_SHOWN: usize = 5;

pub fn survey(root: &str) -> Answer {
    let workers: NonZeroUsize = variable("WORKERS")?.parse()?;
    let skipped = variable("SKIP")?;
    let mut files = Vec::new();
    find_files(
        Path::new(root),
        &Vec::from_iter(skipped.split(' ')),
        &mut files,
    )
    .map_err(|error| format!("cannot list {root}: {error}"))?;
    let measurements = measure_concurrently(files, workers.get())?;
    fs::write(REPORT, report(measurements, root)?)?;
    Ok(format!(
        "wrote {REPORT} from the results of {workers} workers"
    ))
}

/// Regular files and their sizes, but for what is hidden or `skipped`.
fn find_files(
    directory: &Path,
    skipped: &[&str],
    files: &mut Vec<(u64, String)>,
) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with('.') || skipped.contains(&name.as_str()) {
            continue;
        }
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            find_files(&entry.path(), skipped, files)?;
        } else if metadata.is_file() {
            files.push((metadata.len(), entry.path().display().to_string()));
        }
    }
    Ok(())
}

fn measure_concurrently(
    mut files: Vec<(u64, String)>,
    workers: usize,
) -> Result<Vec<Measurement>, Box<dyn Error>> {
    // Dealt out in order of size, the shares are about equal.
    files.sort();
    fs::create_dir_all("/results")?;
    let mut started = Vec::new();
    for index in 0..workers {
        let share = files.iter().skip(index).step_by(workers);
        let paths = Vec::from_iter(share.map(|(_, path)| path));
        let results = format!("/results/{}.json", index + 1);
        let worker = Command::new("survey")
            .name("worker")
            .env("ROLE", "worker")
            .env("RESULTS", &results)
            .agent()?;
        let reply = worker.send(&serde_json::to_string(&paths)?)?;
        started.push((worker, reply, results));
    }

    let mut measurements = Vec::new();
    for (index, (_worker, reply, results)) in started.into_iter().enumerate() {
        println!("worker {} {}", index + 1, reply.wait()?);
        measurements.extend(serde_json::from_slice::<Vec<_>>(&fs::read(results)?)?);
    }
    Ok(measurements)
}

#[derive(Default)]
struct Totals {
    files: u64,
    lines: u64,
    bytes: u64,
}

impl Totals {
    fn add(&mut self, file: &Measurement) {
        self.files += 1;
        self.lines += file.lines.unwrap_or(0);
        self.bytes += file.bytes;
    }
}

fn report(mut files: Vec<Measurement>, root: &str) -> Result<String, fmt::Error> {
    let mut total = Totals::default();
    let mut by_kind = BTreeMap::<_, Totals>::new();
    for file in &files {
        total.add(file);
        by_kind.entry(kind(file)).or_default().add(file);
    }
    let mut kinds = Vec::from_iter(by_kind);
    kinds.sort_by_key(|(_, totals)| Reverse(totals.lines));
    kinds.truncate(KINDS_SHOWN);
    kinds.push(("all files".into(), total));

    let mut text = format!(
        "{:<14} {:>7} {:>10} {:>12}\n",
        "kind", "files", "lines", "bytes"
    );
    for (
        kind,
        Totals {
            files,
            lines,
            bytes,
        },
    ) in kinds
    {
        writeln!(text, "{kind:<14} {files:>7} {lines:>10} {bytes:>12}")?;
    }
    writeln!(text, "\nlongest files")?;
    files.sort_by_key(|file| (Reverse(file.lines), file.path.clone()));
    for file in files.iter().take(FILES_SHOWN) {
        if let Some(lines) = file.lines {
            let path = file.path.strip_prefix(root).unwrap_or(&file.path);
            writeln!(
                text,
                "{lines:>8}  {}",
                path.trim_start_matches('/').escape_debug()
            )?;
        }
    }
    Ok(text)
}

fn kind(file: &Measurement) -> String {
    match (file.lines, Path::new(&file.path).extension()) {
        (None, _) => "binary".into(),
        (_, None) => "no extension".into(),
        (_, Some(extension)) => format!(".{}", extension.to_string_lossy().escape_debug()),
    }
}
