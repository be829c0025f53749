//! Keeps a host fault from being mistaken for a tool's result.

use std::sync::{Arc, OnceLock};

use crate::terminal;

/// Remembers the first infrastructure error of any call.
#[derive(Clone, Default)]
pub struct Faults(Arc<OnceLock<cohab_teams::Error>>);

impl Faults {
    /// The text that a model gets for `error`. The user is told of the first fault of the host.
    pub fn describe(&self, error: cohab::Error) -> String {
        if !error.is_infrastructure() {
            return error.to_string();
        }
        let error = cohab_teams::Error::from(error);
        if self.0.set(error.clone()).is_ok() {
            terminal::note(&error);
        }
        error.to_string()
    }

    /// Like [`Self::describe`], for a command that has no exit code.
    pub fn describe_end(&self, error: cohab::Error) -> String {
        match error {
            // The library's message names a flag, which a model cannot set.
            cohab::Error::TimedOut { after, .. } => {
                format!("timed out after {}", humantime::format_duration(after))
            }
            other => self.describe(other),
        }
    }

    pub fn check(&self) -> cohab_teams::Result<()> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }
}
