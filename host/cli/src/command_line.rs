//! The subcommands.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::help::examples;
use crate::{commands, terminal};

const AFTER_HELP: &str = "\
Examples:
  cohab demo
  cohab help exec

Exit codes: the guest's own, 1 an agent failed, 124 timed out, 125 cohab's own error, \
127 no such program, 134 trap.";

/// Runs WebAssembly agents together in one sandbox
#[derive(Parser)]
#[command(name = "cohab", bin_name = "cohab", version, after_help = AFTER_HELP)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run two teams of agents on real files, with no key and no network
    #[command(after_help = examples!("cohab demo", "cohab demo ~/project --out demo"))]
    Demo(commands::demo::Args),
    /// Run one process in a new sandbox; stdio and the exit code pass through
    #[command(after_help = examples!("cohab exec --files . sh -c 'grep -rl TODO . | wc -l'", "cohab exec --image python:3.13 python3 -V"))]
    Exec(commands::exec::Args),
    /// Send one message to one agent, and print the reply
    #[command(after_help = examples!("cohab ask --allow localhost:8000 --env OPENAI_BASE_URL=http://localhost:8000/v1 --env MODEL=qwen llm Hello", "git diff | cohab ask reviewer.wasm -"))]
    Ask(commands::ask::Args),
    /// Run a team of agents in one sandbox, once or for each of many tasks
    #[command(after_help = examples!("cohab run team.toml", "cohab run team.toml --tasks tasks.jsonl --repeat 4 --out runs/first"))]
    Run(commands::run::Args),
    /// Give each MCP client a sandbox, on stdio or over HTTP
    #[command(after_help = examples!("cohab mcp --dir .", "cohab mcp --http 8000 --files project"))]
    Mcp(crate::mcp::Args),
    /// Draw an event log or a batch as one page that works offline
    #[command(after_help = examples!("cohab report runs/first -o report.html", "cohab report events.jsonl -o report.html"))]
    Report(crate::report::Args),
    /// Write an agent and a team file that build and run as they are
    #[command(after_help = examples!("cohab new python scribe"))]
    New(commands::new::Args),
    /// Pull, list and remove container images
    #[command(after_help = examples!("cohab image pull python:3.13", "cohab image ls"))]
    Image(commands::image::Args),
    /// Show a program's kind, its imports, and any that this host lacks
    #[command(after_help = examples!("cohab inspect agent.wasm"))]
    Inspect(commands::inspect::Args),
    /// Fill the code cache ahead of time
    #[command(after_help = examples!("cohab compile", "cohab compile agent.wasm"))]
    Compile(commands::compile::Args),
    /// Say whether native programs can run here, and how each limit is enforced
    #[command(after_help = examples!("cohab doctor"))]
    Doctor,
    /// Print a completion script for a shell
    #[command(after_help = examples!("source <(cohab completions bash)"))]
    Completions {
        /// The shell that will load the script
        shell: Shell,
    },
}

pub fn print_completions(shell: Shell) -> Result<u8> {
    // The generator panics if its writer fails, so it gets one that cannot.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "cohab", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end())?;
    Ok(0)
}
