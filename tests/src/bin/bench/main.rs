//! `make bench`. Arguments pick groups by name. Each group runs in a process of its own, so that
//! none inherits another's warm memory.

mod batch;
mod build;
mod density;
mod files;
mod floor;
mod launch;
mod llm;
mod native;
mod network;
mod programs;
mod python;
mod scheduling;
mod setup;
mod snapshots;
mod table;

use std::process::Command;

use anyhow::{Result, bail, ensure};
use table::Table;

const GROUPS: &[&str] = &[
    "launch",
    "one-thread",
    "density",
    "dense",
    "scheduling",
    "programs",
    "python",
    "files",
    "snapshots",
    "batch",
    "build",
    "llm",
    "network",
    "native",
];
/// Marks the process that runs one group.
const CHILD: &str = "--group";

async fn run(group: &str, table: &mut Table) -> Result<()> {
    match group {
        "launch" => launch::run(table).await,
        "one-thread" => launch::run_on_one_thread(table),
        "density" => density::run(table, false).await,
        "dense" => density::run(table, true).await,
        "scheduling" => scheduling::run(table).await,
        "programs" => programs::run(table).await,
        "python" => python::run(table).await,
        "files" => files::run(table).await,
        "snapshots" => snapshots::run(table).await,
        "batch" => batch::run(table).await,
        "build" => build::run(table).await,
        "llm" => llm::run(table).await,
        "network" => network::run(table).await,
        "native" => native::run(table).await,
        _ => bail!(
            "there is no group {group:?}; there are {}",
            GROUPS.join(", ")
        ),
    }
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let mut table = Table::default();
    if let [CHILD, group] = args[..] {
        tokio::runtime::Runtime::new()?.block_on(run(group, &mut table))?;
        ensure!(
            table.missed.is_empty(),
            "missed: {}",
            table.missed.join("; ")
        );
        return Ok(());
    }
    table.print_header();
    let mut failed = Vec::new();
    for group in if args.is_empty() { GROUPS } else { &args } {
        if !Command::new(std::env::current_exe()?)
            .args([CHILD, group])
            .status()?
            .success()
        {
            failed.push(*group);
        }
    }
    ensure!(
        failed.is_empty(),
        "these groups failed or missed a target: {}",
        failed.join(", ")
    );
    Ok(())
}
