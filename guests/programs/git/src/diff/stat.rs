//! `--stat`, `--numstat`, `--shortstat` and `--summary`.

use std::io::Write;

use crate::failure::Result;
use crate::file::Change;
use crate::output::{Quoting, counted};

pub struct Row {
    pub name: String,
    /// Its name before a rename.
    pub from: Option<String>,
    pub amount: Amount,
}

#[derive(Clone, Copy)]
pub enum Amount {
    /// Added and removed.
    Lines(usize, usize),
    /// The size of a binary file, before and after.
    Bytes(usize, usize),
    Unmerged,
}

impl Row {
    fn label(&self, quoting: Quoting) -> String {
        match &self.from {
            Some(from) => rename_label(from, &self.name, quoting),
            None => quoting.quote(&self.name),
        }
    }

    fn lines(&self) -> (usize, usize) {
        match self.amount {
            Amount::Lines(added, removed) => (added, removed),
            _ => (0, 0),
        }
    }
}

/// As in `src/{old => new}/main.rs`.
fn rename_label(from: &str, to: &str, quoting: Quoting) -> String {
    if quoting.quote(from) != from || quoting.quote(to) != to {
        return format!("{} => {}", quoting.quote(from), quoting.quote(to));
    }
    let mut starts = from.rmatch_indices('/').map(|(slash, _)| &from[..=slash]);
    let start = starts
        .find(|start| to.starts_with(start))
        .unwrap_or_default();
    // The two ends may share a slash.
    let room = from.len().min(to.len()) - start.len().saturating_sub(1);
    let mut ends = from.match_indices('/').map(|(slash, _)| &from[slash..]);
    let end = ends
        .find(|end| end.len() <= room && to.ends_with(end))
        .unwrap_or_default();
    let [from, to] =
        [from, to].map(|p| p.get(start.len()..p.len() - end.len()).unwrap_or_default());
    match (start, end) {
        ("", "") => format!("{from} => {to}"),
        _ => format!("{start}{{{from} => {to}}}{end}"),
    }
}

pub fn numbers(rows: &[Row], quoting: Quoting, out: &mut dyn Write) -> Result {
    for row in rows {
        match (row.amount, row.lines()) {
            (Amount::Bytes(..), _) => write!(out, "-\t-\t")?,
            (_, (added, removed)) => write!(out, "{added}\t{removed}\t")?,
        }
        match &row.from {
            Some(from) if quoting == Quoting::Nul => write!(out, "\0{from}\0{}\0", row.name)?,
            _ => write!(out, "{}{}", row.label(quoting), quoting.end('\n'))?,
        }
    }
    Ok(())
}

pub fn totals(rows: &[Row], out: &mut dyn Write) -> Result {
    if rows.is_empty() {
        return Ok(());
    }
    let files = rows
        .iter()
        .filter(|row| !matches!(row.amount, Amount::Unmerged))
        .count();
    let added: usize = rows.iter().map(|row| row.lines().0).sum();
    let removed: usize = rows.iter().map(|row| row.lines().1).sum();
    write!(out, " {} changed", counted(files, "file"))?;
    if files > 0 && (added > 0 || removed == 0) {
        write!(out, ", {}(+)", counted(added, "insertion"))?;
    }
    if files > 0 && (removed > 0 || added == 0) {
        write!(out, ", {}(-)", counted(removed, "deletion"))?;
    }
    Ok(writeln!(out)?)
}

/// `widths` is the value of `--stat`: that of a line, and then that of a name.
pub fn graph(rows: &[Row], widths: Option<&str>, quoting: Quoting, out: &mut dyn Write) -> Result {
    let given = widths.map(|text| text.split(',').map(str::parse::<u16>).collect::<Vec<_>>());
    let (width, name_limit) = match given.as_deref() {
        None => (
            std::env::var("COLUMNS")
                .ok()
                .and_then(|n| n.parse().ok())
                .unwrap_or(80),
            u16::MAX,
        ),
        Some([Ok(width)]) => (*width, u16::MAX),
        Some([Ok(width), Ok(name)]) => (*width, *name),
        Some(_) => unsupported!("--stat={}", widths.unwrap_or_default()),
    };
    let labels: Vec<_> = rows.iter().map(|row| row.label(quoting)).collect();
    let most = rows
        .iter()
        .map(|row| row.lines().0 + row.lines().1)
        .max()
        .unwrap_or(0);
    let (mut digits, mut bar) = (most.to_string().len(), most);
    for row in rows {
        match row.amount {
            Amount::Bytes(old, new) => {
                (digits, bar) = (
                    digits.max(3),
                    bar.max(format!("{old} -> {new} bytes").len()),
                );
            }
            Amount::Unmerged => bar = bar.max(4),
            Amount::Lines(..) => {}
        }
    }
    let longest = labels.iter().map(|label| label.chars().count()).max();
    let mut names = longest.unwrap_or(0).min(name_limit.into());
    // If names and bars do not both fit, the bars keep up to three eighths of the line.
    let fixed = digits + 6;
    let width = usize::from(width).max(fixed + 16);
    if names + fixed + bar > width {
        let assured = (width * 3 / 8).saturating_sub(fixed).max(6);
        names = names.min(width - fixed - bar.min(assured));
        bar = width - fixed - names;
    }
    for (row, label) in rows.iter().zip(&labels) {
        write!(out, " {:names$} | ", shorten(label, names))?;
        match row.amount {
            Amount::Unmerged => writeln!(out, "Unmerged")?,
            Amount::Bytes(0, 0) => writeln!(out, "{:>digits$}", "Bin")?,
            Amount::Bytes(old, new) => writeln!(out, "{:>digits$} {old} -> {new} bytes", "Bin")?,
            Amount::Lines(0, 0) => writeln!(out, "{:digits$}", 0)?,
            Amount::Lines(added, removed) => {
                let (plus, minus) = scale(added, removed, bar, most);
                let signs = "+".repeat(plus) + &"-".repeat(minus);
                writeln!(out, "{:digits$} {signs}", added + removed)?;
            }
        }
    }
    Ok(())
}

/// `git apply --stat`, which has a layout of its own.
pub fn patch_graph(rows: &[Row], out: &mut dyn Write) -> Result {
    let labels: Vec<_> = rows.iter().map(|row| row.label(Quoting::Ascii)).collect();
    let names = labels.iter().map(String::len).max().unwrap_or(0).min(50);
    let most = rows
        .iter()
        .map(|row| row.lines().0 + row.lines().1)
        .max()
        .unwrap_or(0)
        .max(1) as u64;
    let scaled =
        |count: usize| ((count as u64 * most.min(70 - names as u64) + most / 2) / most) as usize;
    for (row, label) in rows.iter().zip(&labels) {
        write!(out, " {:names$} |", shorten(label, names))?;
        let Amount::Lines(added, removed) = row.amount else {
            writeln!(out, "  Bin")?;
            continue;
        };
        let signs =
            "+".repeat(scaled(added)) + &"-".repeat(scaled(added + removed) - scaled(added));
        writeln!(out, "{:5} {signs}", added + removed)?;
    }
    Ok(())
}

fn shorten(label: &str, width: usize) -> String {
    let length = label.chars().count();
    if length <= width {
        return label.to_owned();
    }
    let tail: String = label
        .chars()
        .skip(length - width.saturating_sub(3))
        .collect();
    format!("...{}", &tail[tail.find('/').unwrap_or(0)..])
}

/// Any change gets at least one sign.
fn scale(added: usize, removed: usize, bar: usize, most: usize) -> (usize, usize) {
    if most < bar {
        return (added, removed);
    }
    let scaled = |count: usize| match count {
        0 => 0,
        _ => 1 + (count as u64 * (bar as u64 - 1) / most as u64) as usize,
    };
    let total = scaled(added + removed).max(added.min(1) + removed.min(1));
    let lesser = scaled(added.min(removed));
    if added < removed {
        (lesser, total - lesser)
    } else {
        (total - lesser, lesser)
    }
}

pub fn summary(changes: &[Change], base: &str, quoting: Quoting, out: &mut dyn Write) -> Result {
    let bare = |path: &str| path.strip_prefix(base).unwrap_or(path).to_owned();
    for change in changes {
        let mut name = format!(" {}", quoting.quote(&bare(change.path())));
        match change {
            Change::Added(new) => writeln!(out, " create mode {:06o}{name}", new.mode)?,
            Change::Deleted(old) => writeln!(out, " delete mode {:06o}{name}", old.mode)?,
            Change::Renamed(old, new, score) => {
                let label = rename_label(&bare(&old.path), &bare(&new.path), quoting);
                writeln!(out, " rename {label} ({score}%)")?;
                name.clear();
            }
            _ => {}
        }
        if let (Some(old), Some(new)) = (change.before(), change.after())
            && old.mode != new.mode
        {
            writeln!(
                out,
                " mode change {:06o} => {:06o}{name}",
                old.mode, new.mode
            )?;
        }
    }
    Ok(())
}
