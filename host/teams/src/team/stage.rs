//! Where a team's entries run.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cohab::{Launch, Sandbox};

/// The sandbox that the entries share, and what a task says about all of them.
pub struct Stage {
    pub sandbox: Arc<Sandbox>,
    pub directory: Option<String>,
    /// When the entries' time began, and how much they have in total.
    pub time: Option<(Instant, Duration)>,
}

impl Stage {
    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        Self {
            sandbox,
            directory: None,
            time: None,
        }
    }

    /// Gives a launch the directory, and the time that is left.
    pub fn apply(&self, mut launch: Launch) -> Launch {
        if let Some(directory) = &self.directory {
            launch = launch.cwd(directory);
        }
        if let Some((began, time)) = self.time {
            // Round to whole seconds, since a timeout's message prints this value.
            let left = time.saturating_sub(Duration::from_secs(began.elapsed().as_secs()));
            launch = launch.timeout(left.max(Duration::from_millis(1)));
        }
        launch
    }
}
