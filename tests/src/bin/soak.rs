//! `make soak`: many guests, a hundred to a sandbox, of which a tenth are faulty and a tenth native.
//! What the process holds must return to where it began. The make target gives it a temporary
//! directory of its own, and the number of guests.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cohab::{Gate, Host, Limits, View};
use cohab_tests::{probing, usage};
use futures::{StreamExt, TryStreamExt, stream};

const SLOTS: usize = 64;
const ROUNDS: usize = 10;
const GUESTS_PER_SANDBOX: usize = 100;

const FAULTS: [&str; 10] = [
    "trap",
    "spin",
    "recurse",
    "sleep 100000",
    "block-on-pipe",
    "repeat 100 {alloc 1}",
    "repeat 1000 pipe",
    "flood 1000000000000",
    "spawn spin; hire {sleep 100000}; trap",
    "repeat 100000 {write /tmp/f x; claim /tmp/g; remove /tmp/g}",
];

#[derive(Debug)]
struct Held {
    descriptors: usize,
    threads: usize,
    mappings: usize,
    temporary_files: usize,
    resident_kib: u64,
}

impl Held {
    async fn once_idle() -> Result<Self> {
        // Idle threads end after a second.
        tokio::time::sleep(Duration::from_millis(2500)).await;
        Ok(Self {
            descriptors: usage::descriptors()?,
            threads: usage::threads()?,
            mappings: usage::mappings()?,
            temporary_files: count_entries(&std::env::temp_dir())?,
            resident_kib: usage::resident_kib()?,
        })
    }
}

fn count_entries(dir: &std::path::Path) -> Result<usize> {
    let count = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry?.path();
        Ok(1 + if path.is_dir() {
            count_entries(&path)?
        } else {
            0
        })
    };
    std::fs::read_dir(dir)?.map(count).sum()
}

async fn one_guest(view: View, n: usize, has_image: bool) -> Result<()> {
    let view = view.with_env([("N", n.to_string())]);
    if n.is_multiple_of(10) {
        let launch = view
            .launch("probe-process")
            .arg(FAULTS[n / 10 % FAULTS.len()]);
        let result = launch.timeout(Duration::from_millis(20)).output().await;
        ensure!(
            !result.is_ok_and(|output| output.exit_code == 0),
            "fault {n} went unnoticed"
        );
        return Ok(());
    }
    let script = format!("write /{n} text; read /{n}; env N");
    let answer = match n % 2 {
        0 => view.agent("probe").await?.ask(script).await?,
        _ if has_image => {
            let script = format!("echo text > /{n}; cat /{n}; printf $N");
            String::from_utf8(view.exec("/bin/sh", ["-c", &script]).await?.stdout)?
        }
        _ => String::from_utf8(view.exec("probe-process", [script]).await?.stdout)?,
    };
    ensure!(
        answer == format!("text\n{n}"),
        "guest {n} answered {answer:?}"
    );
    Ok(())
}

async fn one_sandbox(host: &Host, n: usize) -> Result<()> {
    let mut limits = Limits::default();
    (limits.memory, limits.handles, limits.output) = (16 << 20, 64, 64 << 10);
    // Half of its guests are native, and those need more memory.
    let has_image = n.is_multiple_of(5);
    if has_image {
        limits.memory = 64 << 20;
    }
    let mut builder = probing(host).limits(limits).allow("api.example.com");
    if has_image {
        builder = builder.image("host");
    }
    let sandbox = builder
        .gate([Gate::PerConnection, Gate::PerAgent][n % 2])
        .create()
        .await?;
    let _unread = sandbox.events();
    let guests =
        stream::iter(0..GUESTS_PER_SANDBOX).map(|n| one_guest(sandbox.view(), n, has_image));
    // Under `per-agent`, a short timeout can also end the wait for the turn.
    guests
        .buffer_unordered(if n.is_multiple_of(2) { 8 } else { 1 })
        .try_collect::<()>()
        .await?;
    match n % 3 {
        0 => sandbox.close().await?,
        1 => sandbox.shutdown(Duration::ZERO).await?,
        _ => drop(sandbox),
    }
    Ok(())
}

/// A slot keeps its mappings and its stack when its guest ends. Left to chance, a slot that is first
/// used in a late round would look like a leak.
async fn warm_every_slot(host: &Host) -> Result<()> {
    let sandbox = probing(host).create().await?;
    let (view, script) = (sandbox.view(), format!("meet /all {SLOTS}; recurse"));
    let ends = futures::future::join_all((0..SLOTS).map(|_| view.exec("probe-process", [&script])));
    let is_overflow = |end: &cohab::Result<_>| matches!(end, Err(cohab::Error::Trapped { .. }));
    ensure!(ends.await.iter().all(is_overflow), "the pool did not fill");
    Ok(sandbox.close().await?)
}

async fn soak() -> Result<()> {
    let (host, start) = (
        Host::builder().max_guests(SLOTS as u32).build()?,
        Instant::now(),
    );
    let guests = std::env::args()
        .nth(1)
        .context("give the number of guests")?;
    let sandboxes_per_round = guests.parse::<usize>()? / ROUNDS / GUESTS_PER_SANDBOX;
    warm_every_slot(&host).await?;
    let mut history = Vec::new();
    for round in 1..=ROUNDS {
        let sandboxes = stream::iter(0..sandboxes_per_round).map(|n| one_sandbox(&host, n));
        sandboxes.buffer_unordered(4).try_collect::<()>().await?;
        let held = Held::once_idle().await?;
        let guests = round * sandboxes_per_round * GUESTS_PER_SANDBOX;
        println!("{guests:>7} guests, {:>4.0?}: {held:?}", start.elapsed());
        history.push(held);
    }
    // The first round starts the threads that stay.
    let (first, middle, last) = (&history[0], &history[ROUNDS / 2], &history[ROUNDS - 1]);
    ensure!(last.descriptors <= first.descriptors, "descriptors leaked");
    ensure!(last.threads <= first.threads, "threads leaked");
    ensure!(
        last.temporary_files <= first.temporary_files,
        "temporary files leaked"
    );
    ensure!(last.mappings <= first.mappings + SLOTS, "mappings leaked");
    ensure!(
        last.resident_kib <= middle.resident_kib + middle.resident_kib / 10,
        "memory grows"
    );
    println!("nothing was left behind");
    Ok(())
}

fn main() -> Result<()> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime
        .enable_all()
        .thread_keep_alive(Duration::from_secs(1));
    runtime.build()?.block_on(soak())
}
