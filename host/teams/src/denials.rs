//! Explains what the network policy denied, and how to allow it.

use std::collections::HashSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use cohab::Event;

use crate::text::excerpt;

/// The most destinations that get a hint, since a guest can make up any number of them.
const MOST_DESTINATIONS: usize = 100;

/// Turns the first denial of each destination into a hint for the user. Share one between the
/// rollouts of a batch, so that it gives each hint once.
///
/// ```
/// let denials = cohab_teams::Denials::new(|rule| format!("add: --allow {rule}"));
/// let mut options = cohab_teams::RunOptions::default();
/// options.on_event = Some(std::sync::Arc::new(move |event| {
///     if let Some(hint) = denials.hint(event) {
///         eprintln!("{hint}");
///     }
/// }));
/// ```
pub struct Denials {
    remedy: Box<dyn Fn(&str) -> String + Send + Sync>,
    /// Each destination, and whether it was only a secret that was kept from it.
    told: Mutex<HashSet<(String, bool)>>,
}

impl Denials {
    /// `remedy` says where the user would add a rule. It completes "to allow it, …".
    pub fn new(remedy: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self {
            remedy: Box::new(remedy),
            told: Mutex::default(),
        }
    }

    /// A hint, if `event` is the first denial of its destination.
    pub fn hint(&self, event: &Event) -> Option<String> {
        if event.kind() != "network" || event.field("allowed") != false {
            return None;
        }
        let destination = event.field("destination").as_str().unwrap_or_default();
        let key = (destination.to_owned(), is_about_a_secret(event));
        let mut told = self.told.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() > MOST_DESTINATIONS || !told.insert(key) {
            return None;
        }
        Some(if told.len() > MOST_DESTINATIONS {
            "more destinations were denied; the events list them all".to_owned()
        } else {
            self.explain(event, destination)
        })
    }

    fn explain(&self, event: &Event, destination: &str) -> String {
        let guest = excerpt(event.guest().unwrap_or("a guest"), 100);
        let what = if is_about_a_secret(event) {
            "sent a placeholder to"
        } else {
            "was denied"
        };
        let mut hint = format!("{guest} {what} {}", excerpt(destination, 300));
        if let Some(reason) = event.field("reason").as_str() {
            hint += &format!(": {}", excerpt(reason, 500));
        }
        if let Some(rule) = event.field("rule").as_str() {
            hint += &format!("\n  to allow it, {}", (self.remedy)(&excerpt(rule, 300)));
        }
        hint
    }
}

impl fmt::Debug for Denials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Denials").finish_non_exhaustive()
    }
}

/// Whether only a secret was withheld. The request itself is still sent in that case.
fn is_about_a_secret(event: &Event) -> bool {
    event.field("action") == "secret"
}
