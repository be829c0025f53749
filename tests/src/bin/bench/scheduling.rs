//! Guests that compute: do they use all cores, stop on time, and leave room for others?

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use cohab::Error;
use cohab_tests::{host, probing};
use futures::future::try_join_all;

use crate::table::Target::{AtLeast, AtMost};
use crate::table::{Samples, Table, interleave};

const DEADLINE: Duration = Duration::from_millis(50);

pub async fn run(table: &mut Table) -> Result<()> {
    let sandbox = probing(&host()).create().await?;
    let view = sandbox.view();
    let probe = |script: &str| view.launch("probe-process").arg(script);

    let compute = async || anyhow::Ok(probe("compute 100000000").output().await?);
    let together = async || tokio::try_join!(compute(), compute()).map(drop);
    let in_turn = async || compute().await.and(compute().await).map(drop);
    let times = interleave(9, 1, together, in_turn).await?;
    table.ratio(
        "two CPU-bound guests at once",
        "one after the other",
        times,
        AtLeast(1.8),
    );

    let mut latest = Duration::ZERO;
    for script in ["spin", "sleep 100000", "block-on-pipe", "process spin"].repeat(10) {
        let start = Instant::now();
        let result = probe(script).timeout(DEADLINE).output().await;
        ensure!(matches!(result, Err(Error::TimedOut { .. })) || script == "process spin");
        latest = latest.max(start.elapsed().saturating_sub(DEADLINE));
    }
    table.value(
        "the latest stop after a deadline, of 40",
        millis(latest),
        " ms",
        AtMost(50.0),
    );

    let _spinners = try_join_all((0..8).map(|_| probe("spin").process())).await?;
    let (idle, mut times) = (view.agent("probe").await?, Vec::new());
    for _ in 0..1000 {
        // From when the message was due, so that a starved runtime counts too.
        let due = Instant::now() + Duration::from_millis(2);
        tokio::time::sleep_until(due.into()).await;
        idle.ask("count").await?;
        times.push(due.elapsed());
    }
    let slow = millis(Samples::new(times).percentile(99));
    table.value(
        "an answer beside 8 spinning guests, 99th percentile",
        slow,
        " ms",
        AtMost(50.0),
    );
    Ok(())
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
