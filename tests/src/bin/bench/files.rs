//! File work in a guest against the same code run natively, and a fork against `cp -a`.

#[path = "../../../guests/files/src/workloads.rs"]
mod workloads;

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use cohab::Agent;
use cohab_tests::{guest, host};
use tempfile::TempDir;
use tokio::process::Command;

use crate::table::{Table, Target, interleave};

const SMALL_FILES: u64 = 10_000;
const BIG_FILE: u64 = 256 << 20;
const ROUNDS: usize = 7;

pub async fn run(table: &mut Table) -> Result<()> {
    guest_work(table).await?;
    fork(table).await
}

async fn guest_work(table: &mut Table) -> Result<()> {
    let native = TempDir::new()?;
    let sandbox = host().sandbox().create().await?;
    let mut events = sandbox.events();
    tokio::spawn(async move { while events.next().await.is_some() {} });
    let agent = sandbox.view().agent(guest("files")).await?;

    let ours = async || perform(&agent, format!("small-files small {SMALL_FILES}")).await;
    let peer = async || {
        Ok(workloads::small_files(
            &native.path().join("small"),
            SMALL_FILES,
        )?)
    };
    let times = interleave(ROUNDS, 1, ours, peer).await?;
    table.ratio(
        "write, read and delete 10,000 small files",
        "native",
        times,
        Target::AtMost(4.0),
    );

    // Each side keeps its files, since the guest's would be freed on another thread, off the clock.
    // The disk limit has room for four.
    let (mut our_round, mut peer_round) = (0, 0);
    let ours = async || {
        our_round += 1;
        perform(&agent, format!("big-file big{our_round} {BIG_FILE}")).await
    };
    let peer = async || {
        peer_round += 1;
        Ok(workloads::big_file(
            &native.path().join(format!("big{peer_round}")),
            BIG_FILE,
        )?)
    };
    let times = interleave(3, 1, ours, peer).await?;
    table.ratio(
        "write and read a 256 MiB file",
        "native",
        times,
        Target::AtMost(2.5),
    );
    drop(agent);
    Ok(sandbox.close().await?)
}

async fn perform(agent: &Agent, calls: String) -> Result<()> {
    let reply = agent.ask(calls).await?;
    ensure!(reply == "ok", "the guest answered {reply}");
    Ok(())
}

async fn fork(table: &mut Table) -> Result<()> {
    let root = TempDir::new()?;
    let project = root.path().join("project");
    write_project(&project)?;
    let sandbox = host().sandbox().dir(&project).create().await?;

    // Neither side's copies are deleted on the clock.
    let (mut forks, mut copies) = (Vec::new(), 0);
    let ours = async || {
        forks.push(sandbox.fork().await?);
        Ok(())
    };
    let peer = async || {
        copies += 1;
        let copy = root.path().join(format!("copy{copies}"));
        let status = Command::new("cp")
            .arg("-a")
            .arg(&project)
            .arg(copy)
            .status()
            .await?;
        ensure!(status.success(), "cp failed");
        Ok(())
    };
    let times = interleave(ROUNDS, 1, ours, peer).await?;
    table.ratio(
        "fork 2,000 files of 32 MiB in all",
        "`cp -a`",
        times,
        Target::AtMost(1.0),
    );
    for fork in forks {
        fork.close().await?;
    }
    Ok(sandbox.close().await?)
}

/// 100 directories of 20 files, from empty to 32 KiB.
fn write_project(root: &Path) -> Result<()> {
    for number in 0..2000 {
        let dir = root.join(format!("{}/{}", number / 200, number / 20));
        fs::create_dir_all(&dir)?;
        fs::write(
            dir.join(number.to_string()),
            vec![b'x'; (number % 33) << 10],
        )?;
    }
    Ok(())
}
