//! Runs a ledger's rollouts on this machine, and shows how far it is.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indicatif::{HumanDuration, ProgressBar, ProgressState, ProgressStyle};
use tokio::task::JoinSet;

use super::{Keep, Ledger, Runner, Summary};
use crate::signals::Interrupted;
use crate::terminal;

/// How often progress is logged when there is no terminal for a bar.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

/// Runs and records every rollout that is left, `jobs` at a time.
pub async fn drive(
    ledger: &mut Ledger,
    runner: &Arc<Runner>,
    jobs: usize,
    keep: Keep,
) -> Result<()> {
    let Summary {
        total, recorded, ..
    } = *ledger.summary();
    if recorded > 0 {
        terminal::note(format_args!(
            "resuming: {recorded} of {total} rollouts are recorded"
        ));
    }
    let mut progress = Progress::new(ledger.summary())?;
    runner.loaded_team().denials().print_above(&progress.bar);
    let mut running = JoinSet::new();
    let driving = async {
        loop {
            while running.len() < jobs
                && let Some(rollout) = ledger.next_rollout()?
            {
                let (runner, out) = (runner.clone(), ledger.directory().to_owned());
                running.spawn(async move { runner.run(&rollout, &out, keep).await });
            }
            let Some(result) = running.join_next().await else {
                return anyhow::Ok(());
            };
            ledger.record(&result??)?;
            progress.update(ledger.summary());
        }
    };
    let outcome = driving.await;
    progress.bar.finish_and_clear();
    let Err(error) = outcome else {
        return Ok(());
    };

    // The others clean up. Any that had ended already are worth recording, if that still works.
    runner.stop();
    while let Some(result) = running.join_next().await {
        if let Ok(Ok(result)) = result {
            let _ = ledger.record(&result);
        }
    }
    let recorded = ledger.summary().recorded;
    let separator = if error.is::<Interrupted>() {
        ": "
    } else {
        "\n  "
    };
    Err(anyhow!(
        "{error:#}{separator}{recorded} of {total} rollouts are recorded; the same command resumes"
    ))
}

struct Progress {
    bar: ProgressBar,
    /// When the last line was logged, if stderr is not a terminal.
    logged: Option<Instant>,
}

impl Progress {
    fn new(summary: &Summary) -> Result<Self> {
        let rate = |state: &ProgressState, text: &mut dyn std::fmt::Write| {
            let _ = text.write_str(&rate(state.per_sec()));
        };
        let template = "{wide_bar} {pos}/{len}  {rate}  {msg}  {eta} left";
        let style = ProgressStyle::with_template(template)?.with_key("rate", rate);
        let bar = ProgressBar::new(summary.total).with_style(style);
        let bar = bar
            .with_position(summary.recorded)
            .with_message(failures(summary));
        // What an earlier run recorded says nothing about the rate.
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

    fn update(&mut self, summary: &Summary) {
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

fn rate(per_second: f64) -> String {
    if per_second >= 1.0 {
        format!("{per_second:.1}/s")
    } else {
        format!("{:.1}/min", per_second * 60.0)
    }
}

fn failures(summary: &Summary) -> String {
    format!("{} failed", summary.failures())
}
