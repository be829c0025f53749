//! Who wrote which file, and which files two agents wrote at overlapping times.
//!
//! An event's place is its position in the log as the page holds it, from 0.

use std::collections::HashMap;
use std::mem;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// What a launch or a file event says.
#[derive(Deserialize)]
struct Fields {
    sandbox: String,
    guest: Option<String>,
    role: Option<String>,
    parent: Option<String>,
    path: Option<String>,
    from: Option<String>,
    to: Option<String>,
    r#type: Option<String>,
}

/// Stands for an agent, or for a guest that the owner launched, with the commands that it runs.
type Author = usize;

struct Change {
    author: Author,
    start: usize,
    /// `usize::MAX` while the file is open.
    end: usize,
}

#[derive(Default)]
struct History {
    /// Positions in `Writes::changes`.
    changes: Vec<usize>,
    has_several_authors: bool,
}

#[derive(Default)]
struct Sandbox {
    authors: HashMap<Option<String>, Author>,
    /// The changes that a guest's next `file.close` of a path will end.
    open: HashMap<(Option<String>, String), Vec<usize>>,
    files: HashMap<String, History>,
}

impl Sandbox {
    fn author(&mut self, guest: Option<String>) -> Author {
        let next = self.authors.len();
        *self.authors.entry(guest).or_insert(next)
    }
}

#[derive(Default)]
pub struct Writes {
    sandboxes: HashMap<String, Sandbox>,
    changes: Vec<Change>,
}

#[derive(Serialize)]
pub struct WrittenFile {
    /// The place at which each change starts, in order.
    writes: Vec<usize>,
    periods: Vec<Period>,
}

/// One author's time on a file.
#[derive(Serialize)]
struct Period {
    /// The place of its first change.
    first: usize,
    /// The place of the change that ends last.
    last: usize,
    #[serde(skip)]
    end: usize,
    overlaps: bool,
}

impl Writes {
    pub fn add(&mut self, place: usize, kind: &str, json: &str) {
        if kind != "launch" && !kind.starts_with("file.") {
            return;
        }
        // A later version may add a kind whose fields have other types.
        let Ok(event) = serde_json::from_str::<Fields>(json) else {
            return;
        };
        let sandbox = self.sandboxes.entry(event.sandbox).or_default();
        if kind == "launch" {
            if event.role.as_deref() != Some("agent") && event.parent.is_some() {
                let author = sandbox.author(event.parent);
                sandbox.authors.insert(event.guest, author);
            }
            return;
        }
        let Some(path) = event.path.or(event.to) else {
            return;
        };
        if kind == "file.close" {
            let key = (event.guest, path);
            if let Some(mut open) = sandbox.open.remove(&key) {
                if let Some(change) = open.pop() {
                    self.changes[change].end = place;
                }
                if !open.is_empty() {
                    sandbox.open.insert(key, open);
                }
            }
            return;
        }
        if event.r#type.as_deref() == Some("directory") {
            return;
        }

        let (change, author) = (self.changes.len(), sandbox.author(event.guest.clone()));
        let mut end = place;
        if kind == "file.open" {
            end = usize::MAX;
            let open = sandbox.open.entry((event.guest, path.clone()));
            open.or_default().push(change);
        }
        self.changes.push(Change {
            author,
            start: place,
            end,
        });
        let is_own = |history: &History| {
            let first = history.changes.first();
            !history.has_several_authors && first.is_none_or(|&c| self.changes[c].author == author)
        };
        // Editors write a draft and rename it, so the work on the draft is work on the file.
        let draft = event
            .from
            .filter(|from| sandbox.files.get(from).is_some_and(is_own));
        let mut added = draft
            .and_then(|from| sandbox.files.remove(&from))
            .unwrap_or_default()
            .changes;
        added.push(change);
        let history = sandbox.files.entry(path).or_default();
        history.has_several_authors = !is_own(history);
        // Moving the shorter list keeps a file that is renamed again and again cheap.
        if added.len() > history.changes.len() {
            mem::swap(&mut added, &mut history.changes);
        }
        history.changes.append(&mut added);
    }

    /// In the order of their first changes.
    pub fn into_files(self) -> Vec<WrittenFile> {
        let histories = self
            .sandboxes
            .into_values()
            .flat_map(|sandbox| sandbox.files.into_values());
        let mut files: Vec<_> = histories
            .map(|history| WrittenFile::new(history, &self.changes))
            .collect();
        files.sort_unstable_by_key(|file| file.writes.first().copied());
        files
    }
}

impl WrittenFile {
    fn new(mut history: History, all: &[Change]) -> Self {
        history.changes.sort_unstable();
        let changes = history.changes.iter().map(|&change| &all[change]);
        let mut periods = IndexMap::new();
        for &Change { author, start, end } in changes.clone() {
            let period = periods.entry(author).or_insert(Period {
                first: start,
                last: start,
                end,
                overlaps: false,
            });
            if end > period.end {
                (period.last, period.end) = (start, end);
            }
        }
        // They are in the order that they begin, so one that crosses a later one crosses the next.
        let mut periods: Vec<_> = periods.into_values().collect();
        let mut latest_end = 0;
        for i in 0..periods.len() {
            let Period { first, end, .. } = periods[i];
            let crosses_next = periods.get(i + 1).is_some_and(|next| next.first < end);
            periods[i].overlaps = first < latest_end || crosses_next;
            latest_end = latest_end.max(end);
        }
        Self {
            writes: changes.map(|change| change.start).collect(),
            periods,
        }
    }

    pub fn has_overlap(&self) -> bool {
        self.periods.iter().any(|period| period.overlaps)
    }
}
