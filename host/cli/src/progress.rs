//! Shows how far a batch is.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::Result;
use cohab_teams::Summary;
use indicatif::{HumanDuration, ProgressBar, ProgressState, ProgressStyle};

use crate::terminal;

/// How often progress is logged when there is no terminal for a bar.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct Progress {
    bar: ProgressBar,
    /// When the last line was logged, if stderr is not a terminal.
    logged: Option<Instant>,
}

impl Progress {
    pub fn new(summary: &Summary) -> Result<Self> {
        let rate = |state: &ProgressState, text: &mut dyn std::fmt::Write| {
            let _ = text.write_str(&rate(state.per_sec()));
        };
        let template = "{wide_bar} {pos}/{len}  {rate}  {msg}  {eta} left";
        let style = ProgressStyle::with_template(template)?.with_key("rate", rate);
        let bar = ProgressBar::new(summary.total).with_style(style);
        let bar = bar
            .with_position(summary.recorded)
            .with_message(failures(summary));
        // Rollouts that an earlier run recorded must not count towards the rate.
        bar.reset_eta();
        let on_terminal = io::stderr().is_terminal();
        if on_terminal {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Ok(Self {
            bar,
            logged: (!on_terminal).then(Instant::now),
        })
    }

    /// For printing above the bar.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    pub fn update(&mut self, summary: &Summary) {
        self.bar.set_position(summary.recorded);
        self.bar.set_message(failures(summary));
        if self
            .logged
            .is_some_and(|logged| logged.elapsed() >= LOG_INTERVAL)
        {
            self.logged = Some(Instant::now());
            terminal::note(format_args!(
                "{}/{}, {}, {}, {} left",
                summary.recorded,
                summary.total,
                rate(self.bar.per_sec()),
                failures(summary),
                HumanDuration(self.bar.eta())
            ));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn rate(per_second: f64) -> String {
    if per_second >= 1.0 {
        format!("{per_second:.1}/s")
    } else {
        format!("{:.1}/min", per_second * 60.0)
    }
}

fn failures(summary: &Summary) -> String {
    match (summary.failures(), summary.infrastructure) {
        (failed, 0) => format!("{failed} failed"),
        (failed, faults) => format!("{failed} failed, {faults} infrastructure errors"),
    }
}
