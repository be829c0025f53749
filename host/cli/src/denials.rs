//! Tells the user what the network policy denied, and how to allow it.

use std::collections::HashSet;
use std::sync::{Mutex, OnceLock, PoisonError};

use cohab::Event;
use indicatif::ProgressBar;

use crate::terminal;

/// A guest can make up destinations without end.
const MOST_DESTINATIONS: usize = 100;

/// Where the user would add a rule.
pub enum Remedy {
    Flag,
    /// The team file's `network` table, which is printed whole so that it can be pasted.
    TeamFile(toml::Table),
}

pub struct Denials {
    remedy: Remedy,
    /// Each destination, and whether it was only a secret that was kept from it.
    told: Mutex<HashSet<(String, bool)>>,
    progress: OnceLock<ProgressBar>,
}

impl Denials {
    pub fn new(remedy: Remedy) -> Self {
        Self {
            remedy,
            told: Mutex::default(),
            progress: OnceLock::new(),
        }
    }

    /// Keeps hints from being drawn over by `bar`.
    pub fn print_above(&self, bar: &ProgressBar) {
        self.progress.get_or_init(|| bar.clone());
    }

    /// Prints a hint if `event` is the first denial of its destination.
    pub fn observe(&self, event: &Event) {
        if event.kind() != "network" || event.field("allowed") != false {
            return;
        }
        let destination = event.field("destination").as_str().unwrap_or_default();
        let key = (destination.to_owned(), is_about_a_secret(event));
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() > MOST_DESTINATIONS || !told.insert(key) {
            return;
        }
        let hint = if told.len() > MOST_DESTINATIONS {
            "more destinations were denied; the events list them all".to_owned()
        } else {
            self.hint(event, destination)
        };
        drop(told);
        match self.progress.get() {
            Some(bar) => bar.suspend(|| terminal::note(hint)),
            None => terminal::note(hint),
        }
    }

    fn hint(&self, event: &Event, destination: &str) -> String {
        let guest = event.guest().unwrap_or("a guest");
        let what = if is_about_a_secret(event) {
            "sent a placeholder to"
        } else {
            "was denied"
        };
        let mut hint = format!("{guest} {what} {}", terminal::excerpt(destination, 300));
        if let Some(reason) = event.field("reason").as_str() {
            hint += &format!(": {}", terminal::excerpt(reason, 500));
        }
        match (event.field("rule").as_str(), &self.remedy) {
            (None, _) => hint,
            (Some(rule), Remedy::Flag) => {
                format!(
                    "{hint}\n  to allow it, add: --allow {}",
                    terminal::shell_word(rule)
                )
            }
            (Some(rule), Remedy::TeamFile(network)) => {
                let mut network = network.clone();
                let allow = network.entry("allow").or_insert(toml::Value::Array(vec![]));
                if let Some(rules) = allow.as_array_mut() {
                    rules.push(rule.into());
                }
                let network = toml::Value::Table(network);
                format!("{hint}\n  to allow it, set under [sandbox]: network = {network}")
            }
        }
    }
}

/// Such a request is still sent.
fn is_about_a_secret(event: &Event) -> bool {
    event.field("action") == "secret"
}
