//! Starting from a large image and forking, against an empty image and `cp -a`, and the disk space
//! that many rollouts take.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use cohab::{Host, Sandbox, SandboxBuilder};
use tempfile::TempDir;
use tokio::process::Command;

use crate::table::Target::{AtLeast, AtMost};
use crate::table::{Samples, Table, interleave, mean_time};

const FILES: usize = 50_000;
const FILE_BYTES: usize = 10_000;
const CHANGED: usize = 10;
const ROLLOUTS: usize = 256;
const ROUNDS: usize = 25;

pub async fn run(table: &mut Table) -> Result<()> {
    let home = TempDir::new()?;
    let [large, empty] = ["large", "empty"].map(|name| home.path().join(name));
    fs::create_dir(&empty)?;
    for number in 0..FILES {
        let path = large.join(name_of(number));
        fs::create_dir_all(path.parent().unwrap_or(&large))?;
        fs::write(path, [number as u8; FILE_BYTES])?;
    }
    let copying = time_copies(&large, home.path()).await?;

    for (kind, is_native) in [("a native image", true), ("a wasm-only image", false)] {
        let store = TempDir::new()?;
        let host = Host::builder().image_store(store.path()).build()?;
        let starting = |files: &Path| match is_native {
            true => host.sandbox().image(files.to_string_lossy()),
            false => host.sandbox().dir(files),
        };
        let ours = prepare(&host, starting(&large)).await?;
        let peer = prepare(&host, starting(&empty)).await?;
        let mut compare = |verb: &str, times: (Samples, Samples)| {
            let work = format!("{verb} {kind} of 50,000 files and 500 MB");
            let against_cp = (times.0.clone(), Samples::new(copying.clone()));
            table.ratio(&work, "an empty image", times, AtMost(2.0));
            table.ratio(&work, "`cp -a`", against_cp, AtLeast(100.0));
        };
        let create = async |it: &Prepared| it.builder.clone().create().await;
        compare("create from", time(&ours, &peer, create).await?);
        let fork = async |it: &Prepared| it.sandbox.fork().await;
        compare("fork", time(&ours, &peer, fork).await?);

        let space = space_for_rollouts(&ours.builder, store.path()).await?;
        let work = format!("disk space for 256 rollouts of {kind}, less their changes");
        let ratio = space as f64 / disk_usage([large.clone()]).await? as f64;
        table.value(&work, ratio, "× the image's", AtMost(1.1));
        tokio::try_join!(ours.sandbox.close(), peer.sandbox.close())?;
    }
    Ok(())
}

fn name_of(number: usize) -> String {
    format!("{}/{}/{number}", number / 1000, number / 50)
}

struct Prepared {
    /// It has changed ten files of its image.
    sandbox: Sandbox,
    /// Starts from a snapshot of that.
    builder: SandboxBuilder,
}

async fn prepare(host: &Host, base: SandboxBuilder) -> Result<Prepared> {
    let base = base.create().await?;
    let image = base.snapshot_unnamed().await?;
    base.close().await?;
    let sandbox = host.sandbox().image(image).create().await?;
    change(&sandbox).await?;
    let builder = host.sandbox().image(sandbox.snapshot_unnamed().await?);
    Ok(Prepared { sandbox, builder })
}

async fn change(sandbox: &Sandbox) -> Result<()> {
    for number in 0..CHANGED {
        let bytes = vec![b'x'; FILE_BYTES];
        sandbox.view().write(&name_of(number), bytes).await?;
    }
    Ok(())
}

/// No sandbox is closed on the clock.
async fn time(
    ours: &Prepared,
    peer: &Prepared,
    make: impl AsyncFn(&Prepared) -> cohab::Result<Sandbox>,
) -> Result<(Samples, Samples)> {
    let (mut our_made, mut peer_made) = (Vec::new(), Vec::new());
    let ours = async || {
        our_made.push(make(ours).await?);
        Ok(())
    };
    let peer = async || {
        peer_made.push(make(peer).await?);
        Ok(())
    };
    let times = interleave(ROUNDS, 1, ours, peer).await?;
    for sandbox in our_made.iter().chain(&peer_made) {
        sandbox.close().await?;
    }
    Ok(times)
}

async fn time_copies(from: &Path, home: &Path) -> Result<Vec<Duration>> {
    let mut times = Vec::new();
    for _ in 0..3 {
        let to = TempDir::new_in(home)?;
        let mut copy = async || {
            let mut cp = Command::new("cp");
            let status = cp.arg("-a").args([from, to.path()]).status().await?;
            ensure!(status.success(), "cp failed");
            Ok(())
        };
        times.push(mean_time(1, &mut copy).await?);
    }
    Ok(times)
}

/// The bytes of the store and of the live rollouts' own directories, less what they wrote.
async fn space_for_rollouts(builder: &SandboxBuilder, store: &Path) -> Result<u64> {
    let (before, mut rollouts) = (workspaces()?, Vec::new());
    for _ in 0..ROLLOUTS {
        let rollout = builder.clone().create().await?;
        change(&rollout).await?;
        rollouts.push(rollout);
    }
    let own = &workspaces()? - &before;
    ensure!(own.len() >= ROLLOUTS, "found {} workspaces", own.len());
    let total = disk_usage(own.into_iter().chain([store.into()])).await?;
    for rollout in rollouts {
        rollout.close().await?;
    }
    Ok(total - (ROLLOUTS * CHANGED * FILE_BYTES) as u64)
}

fn workspaces() -> Result<HashSet<PathBuf>> {
    let entries = fs::read_dir(std::env::temp_dir())?.flatten();
    let ours = entries.filter(|it| it.file_name().to_string_lossy().starts_with("cohab-"));
    Ok(ours.map(|entry| entry.path()).collect())
}

async fn disk_usage(paths: impl IntoIterator<Item = PathBuf>) -> Result<u64> {
    let mut du = Command::new("du");
    let output = du.arg("-sck").args(paths).output().await?;
    let text = String::from_utf8(output.stdout)?;
    let total = text.split_whitespace().nth_back(1).unwrap_or_default();
    Ok(total.parse::<u64>()? << 10)
}
