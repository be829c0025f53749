//! Batches, through the whole command: their rate, and their memory as they grow.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;

use crate::table::{Table, Target, interleave};

const SOLVER: &str = "echo $N > answer";
const JUDGE: &str = "cat answer";
const JOBS: &str = "8";

/// The same job as a user would script it, but without events or limits.
const PEER: &str = r#"
import asyncio, json, sys, tempfile

async def work(tasks, results):
    for task in tasks:
        with tempfile.TemporaryDirectory() as workspace:
            for script in sys.argv[2:]:
                shell = await asyncio.create_subprocess_exec(
                    "/bin/bash", "-c", script, cwd=workspace, env={"N": str(task["id"])},
                    stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE)
                stdout, _ = await shell.communicate()
        print(json.dumps({"id": task["id"], "score": float(stdout)}), file=results, flush=True)

async def main():
    tasks = map(json.loads, open("tasks.jsonl"))
    with open("peer.jsonl", "w") as results:
        await asyncio.gather(*(work(tasks, results) for _ in range(int(sys.argv[1]))))

asyncio.run(main())
"#;

pub async fn run(table: &mut Table) -> Result<()> {
    let tasks = 2000;
    let dir = project(tasks)?;
    // Each run keeps its results until the end, so that deleting them is not timed.
    let mut runs = 0;
    let ours = async || {
        runs += 1;
        let status = cohab(dir.path(), &format!("out{runs}")).status().await?;
        ensure!(status.success(), "the batch failed");
        Ok(())
    };
    let peer = async || {
        let mut python = Command::new("python3");
        python
            .args(["-c", PEER, JOBS, SOLVER, JUDGE])
            .current_dir(dir.path());
        ensure!(python.status().await?.success(), "the peer failed");
        Ok(())
    };
    let times = interleave(3, 1, ours, peer).await?;
    for results in ["out1/results.jsonl", "peer.jsonl"] {
        check_scores(&dir.path().join(results), tasks)?;
    }
    let work = "2,000 rollouts of two shell commands";
    table.ratio(work, "asyncio and bash", times, Target::AtLeast(3.0));

    let (small, large) = (peak_bytes(10_000).await?, peak_bytes(100_000).await?);
    let [small_mib, large_mib] = [small, large].map(|bytes| bytes / f64::from(1 << 20));
    let cells = [
        "a batch's peak memory, per further task",
        &format!("100,000 tasks: {large_mib:.1} MiB"),
        &format!("10,000 tasks: {small_mib:.1} MiB"),
    ];
    // An id, and its place in a hash table.
    table.row(
        cells,
        (large - small) / 90_000.0,
        " bytes",
        Target::AtMost(128.0),
    );
    Ok(())
}

fn project(tasks: u32) -> Result<TempDir> {
    let dir = tempfile::tempdir()?;
    let team = format!(
        "score = 'judge'
         agents.solver = {{ program = 'sh', args = ['-c', '{SOLVER}'], env.N = '{{{{id}}}}' }}
         agents.judge = {{ program = 'sh', args = ['-c', '{JUDGE}'], after = ['solver'] }}"
    );
    fs::write(dir.path().join("team.toml"), team)?;
    let lines: String = (1..=tasks)
        .map(|id| format!("{{\"id\": {id}}}\n"))
        .collect();
    fs::write(dir.path().join("tasks.jsonl"), lines)?;
    Ok(dir)
}

fn cohab(dir: &Path, out: &str) -> Command {
    let mut command = Command::new(cohab_tests::cohab_binary());
    command.args([
        "run",
        "team.toml",
        "--tasks",
        "tasks.jsonl",
        "-j",
        JOBS,
        "--out",
        out,
    ]);
    command
        .current_dir(dir)
        .stdout(Stdio::null())
        .kill_on_drop(true);
    command
}

fn check_scores(results: &Path, tasks: u32) -> Result<()> {
    let text = fs::read_to_string(results)?;
    ensure!(
        text.lines().count() == tasks as usize,
        "results are missing"
    );
    for line in text.lines() {
        let result: serde_json::Value = serde_json::from_str(line)?;
        ensure!(
            result["score"].as_f64() == result["id"].as_f64(),
            "wrong result: {line}"
        );
    }
    Ok(())
}

async fn peak_bytes(tasks: u32) -> Result<f64> {
    let dir = project(tasks)?;
    let mut child = cohab(dir.path(), "out").spawn()?;
    let status_file = format!("/proc/{}/status", child.id().context("cohab has ended")?);
    let mut peak_kib = None;
    let status = loop {
        let text = fs::read_to_string(&status_file)?;
        let line = text.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak_kib = line
            .and_then(|line| line.trim_end_matches("kB").trim().parse::<f64>().ok())
            .or(peak_kib);
        if let Some(status) = child.try_wait()? {
            break status;
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    };
    ensure!(status.success(), "the batch failed");
    check_scores(&dir.path().join("out/results.jsonl"), tasks)?;
    Ok(peak_kib.context("the peak was never read")? * 1024.0)
}
