//! What several benchmarks need.

use std::process::Stdio;

use anyhow::{Result, ensure};
use cohab::{Agent, Limits, Program, Sandbox, View};
use cohab_tests::host;
use tokio::process::Command;

/// A sandbox with room for a crowd, whose events somebody reads.
pub async fn watched_sandbox() -> Result<Sandbox> {
    let mut limits = Limits::default();
    limits.guests = 100_000;
    limits.total_memory = 1 << 40;
    let sandbox = host().sandbox().limits(limits).create().await?;
    let mut events = sandbox.events();
    tokio::spawn(async move { while events.next().await.is_some() {} });
    Ok(sandbox)
}

/// Idle agents that have each answered a message.
pub async fn crowd(view: &View, program: &Program, count: usize) -> Result<Vec<Agent>> {
    let mut agents = Vec::with_capacity(count);
    for _ in 0..count {
        let agent = view.agent(program).await?;
        agent.ask("hello").await?;
        agents.push(agent);
    }
    Ok(agents)
}

/// Runs a command of the machine, which must succeed.
pub async fn run_native(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output().await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
