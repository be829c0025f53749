//! What a rollout's entries changed, as a unified diff.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use cohab::{ChangeKind, FileKind, Sandbox, View};
use similar::TextDiff;
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};
use crate::session::Session;

const LARGEST_FILE: u64 = 1 << 20;
const LARGEST_DIFF: usize = 8 << 20;
/// The time allowed to diff one file. The rest is then shown as replaced, which is correct but
/// longer.
const TIME_FOR_A_FILE: Duration = Duration::from_secs(1);

/// The files as they were before the entries started.
pub struct Baseline {
    files: Arc<Sandbox>,
    /// What had changed already.
    earlier: HashSet<String>,
}

#[derive(PartialEq)]
enum Content {
    Absent,
    Bytes(Vec<u8>),
    TooLarge,
}

impl Baseline {
    pub async fn take(session: &Session, sandbox: &Sandbox) -> Result<Self> {
        let earlier = sandbox.changes().await?.into_iter();
        Ok(Self {
            earlier: earlier.map(|change| change.path).collect(),
            files: session.fork(sandbox).await?,
        })
    }

    /// Guests control these files, so one that cannot be read is noted in the diff and is no error.
    pub async fn diff(self, sandbox: &Sandbox) -> Result<String> {
        let changes = match sandbox.changes().await {
            Err(error) if !error.is_infrastructure() => {
                return Ok(format!(
                    "The changes cannot be listed: {}\n",
                    Error::from(error)
                ));
            }
            changes => changes?,
        };
        let (before, after) = (self.files.view(), sandbox.view());
        let (mut diff, mut old_links) = (String::new(), Links::default());
        for (done, change) in changes.iter().enumerate() {
            if diff.len() > LARGEST_DIFF {
                diff += &format!("{} more changes are left out\n", changes.len() - done);
                break;
            }
            let path = change.path.clone();
            let is_there = change.kind != ChangeKind::Deleted;
            let is_link = is_there && change.file_kind == FileKind::Symlink;
            let was_link = old_links.has(&before, &path).await?;
            let of_link = match (was_link, is_link) {
                (false, true) => Some(ChangeKind::Added),
                (true, false) => Some(ChangeKind::Deleted),
                (true, true) if !self.earlier.contains(&path) => Some(ChangeKind::Modified),
                _ => None,
            };
            if let Some(kind) = of_link {
                diff += &format!("Link {} was {kind}\n", label("b", &path));
            }
            let old = read((!was_link).then_some(&before), &change.path);
            let new = read((is_there && !is_link).then_some(&after), &change.path);
            diff += &match tokio::try_join!(old, new) {
                Ok((old, new)) => {
                    let comparing = spawn_blocking(move || compare(&path, &old, &new));
                    comparing.await.context("cannot compare two files")?
                }
                Err(error) if error.is_infrastructure() => return Err(error.into()),
                Err(_) => format!("File {} cannot be read\n", label("b", &path)),
            };
        }
        Ok(diff)
    }
}

/// The names of the links in each directory that was asked about, since `metadata` follows links.
#[derive(Default)]
struct Links(HashMap<String, HashSet<String>>);

impl Links {
    async fn has(&mut self, view: &View, path: &str) -> cohab::Result<bool> {
        let (directory, name) = path.rsplit_once('/').unwrap_or(("", path));
        if !self.0.contains_key(directory) {
            let entries = match view.list(format!("{directory}/")).await {
                Err(error) if error.is_infrastructure() => return Err(error),
                entries => entries.unwrap_or_default().into_iter(),
            };
            let links = entries.filter(|entry| entry.kind == FileKind::Symlink);
            let names = links.map(|entry| entry.name).collect();
            self.0.insert(directory.to_owned(), names);
        }
        Ok(self.0[directory].contains(name))
    }
}

/// Without a view, that side has no file at `path`.
async fn read(view: Option<&View>, path: &str) -> cohab::Result<Content> {
    let Some(view) = view else {
        return Ok(Content::Absent);
    };
    Ok(match view.metadata(path).await {
        Err(error) if error.is_infrastructure() => return Err(error),
        Ok(file) if file.kind == FileKind::File && file.size > LARGEST_FILE => Content::TooLarge,
        Ok(file) if file.kind == FileKind::File => Content::Bytes(view.read(path).await?),
        _ => Content::Absent,
    })
}

fn compare(path: &str, old: &Content, new: &Content) -> String {
    let name = |side, content: &Content| match content {
        Content::Absent => "/dev/null".to_owned(),
        _ => label(side, path),
    };
    let (a, b) = (name("a", old), name("b", new));
    match (old.text(), new.text()) {
        _ if [old, new].contains(&&Content::TooLarge) => {
            format!("Files {a} and {b} are too large to compare\n")
        }
        _ if old == new => String::new(),
        (Some(""), Some("")) => format!("Empty files {a} and {b} differ\n"),
        (Some(old), Some(new)) => format!("--- {a}\n+++ {b}\n{}", hunks(old, new)),
        _ => format!("Binary files {a} and {b} differ\n"),
    }
}

/// Splits lines itself, since `patch` ends them only at `\n` and the diff library also at `\r`.
fn hunks(old: &str, new: &str) -> String {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let diff = TextDiff::configure()
        .timeout(TIME_FOR_A_FILE)
        .diff_slices(&old, &new);
    let mut text = String::new();
    for hunk in diff.unified_diff().iter_hunks() {
        text += &format!("{}\n", hunk.header());
        for line in hunk.iter_changes() {
            text += &format!("{}{}", line.tag(), line.value());
            if !text.ends_with('\n') {
                text += "\n\\ No newline at end of file\n";
            }
        }
    }
    text
}

impl Content {
    fn text(&self) -> Option<&str> {
        match self {
            Self::Absent => Some(""),
            Self::Bytes(bytes) => str::from_utf8(bytes)
                .ok()
                .filter(|text| !text.contains('\0')),
            Self::TooLarge => None,
        }
    }
}

/// A path as git writes it, so that no name can pass for a line of the diff.
fn label(side: &str, path: &str) -> String {
    let is_plain = |byte: u8| !byte.is_ascii_control() && !b" \"\\".contains(&byte);
    if path.bytes().all(is_plain) {
        return format!("{side}{path}");
    }
    let escaped = path.bytes().map(|byte| match byte {
        _ if byte == b' ' || (byte.is_ascii() && is_plain(byte)) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{side}{}\"", String::from_iter(escaped))
}
