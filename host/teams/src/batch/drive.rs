//! Runs a ledger's rollouts on this machine.

use std::sync::Arc;

use anyhow::Context;
use tokio::task::JoinSet;

use super::attempt::Keep;
use super::ledger::Ledger;
use super::runner::Runner;
use super::summary::Summary;
use crate::error::Result;
use crate::options::RunOptions;

/// Runs and records every rollout that is left, `jobs` at a time, and calls `on_progress` after
/// each.
///
/// # Errors
/// If any rollout is left without a result: after a stop, a result that could not be written or an
/// infrastructure error. The message says how far the batch is.
pub async fn run_batch(
    ledger: &mut Ledger,
    runner: &Arc<Runner>,
    jobs: usize,
    keep: Keep,
    options: &RunOptions,
    mut on_progress: impl FnMut(&Summary),
) -> Result<()> {
    let mut options = options.clone();
    options.stop = options.stop.child();
    let options = Arc::new(options);
    let mut running = JoinSet::new();
    let driving = async {
        let mut at_once = jobs.max(1);
        loop {
            while running.len() < at_once
                && let Some(rollout) = ledger.next_rollout()?
            {
                let (runner, options) = (runner.clone(), options.clone());
                let out = ledger.directory().to_owned();
                running.spawn(async move { runner.run(&rollout, &out, keep, &options).await });
            }
            let Some(joined) = running.join_next().await else {
                return Result::<()>::Ok(());
            };
            let result = joined.context("a rollout did not end")?;
            let before = ledger.summary().infrastructure;
            ledger.record(&result?)?;
            // After a host fault, run fewer at once: on a full host, the next rollout would fail
            // too.
            at_once = if ledger.summary().infrastructure > before {
                running.len().max(1)
            } else {
                at_once.saturating_add(1).min(jobs.max(1))
            };
            on_progress(ledger.summary());
        }
    };
    let Err(error) = driving.await else {
        return ledger.check_host();
    };

    // Stop the other rollouts and let them clean up. Try to record any that had already ended.
    options.stop.request();
    while let Some(joined) = running.join_next().await {
        if let Some(result) = joined.ok().and_then(Result::ok) {
            let _ = ledger.record(&result);
        }
    }
    Err(ledger.unfinished(error))
}
