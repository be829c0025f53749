//! Takes measurements, and prints each beside its peer's and its target.

use std::time::{Duration, Instant};

/// What a row's value must be.
#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

/// Times for one piece of work, sorted.
#[derive(Clone)]
pub struct Samples(Vec<Duration>);

impl Samples {
    pub fn new(mut times: Vec<Duration>) -> Self {
        times.sort();
        Self(times)
    }

    pub fn percentile(&self, percent: usize) -> Duration {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }

    pub fn median(&self) -> Duration {
        self.percentile(50)
    }

    fn describe(&self) -> String {
        let [low, median, high] = [25, 50, 75].map(|percent| self.percentile(percent));
        format!("{median:.1?} ({low:.1?} to {high:.1?})")
    }
}

/// Times `ours` and `peer` in alternation, after one run of each to warm up. Each sample is the mean
/// of `batch` runs.
pub async fn interleave(
    rounds: usize,
    batch: u32,
    mut ours: impl AsyncFnMut() -> anyhow::Result<()>,
    mut peer: impl AsyncFnMut() -> anyhow::Result<()>,
) -> anyhow::Result<(Samples, Samples)> {
    ours().await?;
    peer().await?;
    let (mut our_times, mut peer_times) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        our_times.push(mean_time(batch, &mut ours).await?);
        peer_times.push(mean_time(batch, &mut peer).await?);
    }
    Ok((Samples::new(our_times), Samples::new(peer_times)))
}

pub async fn mean_time(
    runs: u32,
    work: &mut impl AsyncFnMut() -> anyhow::Result<()>,
) -> anyhow::Result<Duration> {
    let start = Instant::now();
    for _ in 0..runs {
        work().await?;
    }
    Ok(start.elapsed() / runs)
}

/// A Markdown table, printed row by row.
#[derive(Default)]
pub struct Table {
    pub missed: Vec<String>,
}

impl Table {
    pub fn print_header(&self) {
        println!("| Work | cohab | Peer | Result | Target |\n|---|---|---|---|---|");
    }

    /// With `AtMost`, the result is our time over the peer's. With `AtLeast`, it is how many times
    /// faster we are.
    pub fn ratio(
        &mut self,
        work: &str,
        peer_name: &str,
        times: (Samples, Samples),
        target: Target,
    ) {
        let (ours, peer) = times;
        let slowdown = ours.median().div_duration_f64(peer.median());
        let (value, unit) = match target {
            Target::AtMost(_) => (slowdown, "× the time"),
            Target::AtLeast(_) => (1.0 / slowdown, "× as fast"),
        };
        let peer = format!("{peer_name}: {}", peer.describe());
        self.row([work, &ours.describe(), &peer], value, unit, target);
    }

    /// A measurement with no peer. `unit` follows the number, as in " KiB".
    pub fn value(&mut self, work: &str, value: f64, unit: &str, target: Target) {
        self.row([work, "", ""], value, unit, target);
    }

    /// `cells` are the work, our figure and the peer's.
    pub fn row(&mut self, cells: [&str; 3], value: f64, unit: &str, target: Target) {
        let (is_met, goal) = match target {
            Target::AtMost(most) => (value <= most, format!("at most {most}")),
            Target::AtLeast(least) => (value >= least, format!("at least {least}")),
        };
        let verdict = if is_met { "" } else { ", **missed**" };
        let digits = if value < 100.0 { 2 } else { 0 };
        println!(
            "| {} | {value:.digits$}{unit} | {goal}{verdict} |",
            cells.join(" | ")
        );
        if !is_met {
            self.missed.push(cells[0].to_owned());
        }
    }
}
