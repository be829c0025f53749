use anyhow::Result;

use crate::warn;

/// Trouble with one member does not stop the others.
#[derive(Default)]
pub struct Problems {
    pub has_any: bool,
}

impl Problems {
    pub fn check<T>(&mut self, name: &str, result: Result<T>) -> Option<T> {
        self.has_any |= result.is_err();
        result.inspect_err(|error| warn!("{name}: {error:#}")).ok()
    }
}
