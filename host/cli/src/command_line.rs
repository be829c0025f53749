//! The subcommands.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::{commands, terminal};

const EXIT_CODES: &str = "\
Exit codes: the guest's own, 1 an agent failed, 124 timed out, 125 cohab's own error, \
127 no such program, 134 trap.";

/// Runs WebAssembly agents together in one sandbox
#[derive(Parser)]
#[command(name = "cohab", bin_name = "cohab", version, after_help = EXIT_CODES)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run one process in a new sandbox; stdio and the exit code pass through
    Exec(commands::exec::Args),
    /// Send one message to one agent, and print the reply
    Ask(commands::ask::Args),
    /// Run a team of agents in one sandbox, once or for each of many tasks
    Run(commands::run::Args),
    /// Serve one sandbox to an MCP client, on stdio
    Mcp(crate::mcp::Args),
    /// Draw an event log or a batch as one page that works offline
    Report(crate::report::Args),
    /// Write an agent and a team file that build and run as they are
    New(commands::new::Args),
    /// Pull, list and remove container images
    Image(commands::image::Args),
    /// Show a program's kind, its imports, and any that this host lacks
    Inspect(commands::inspect::Args),
    /// Fill the code cache ahead of time
    Compile(commands::compile::Args),
    /// Say whether native programs can run here, and how each limit is enforced
    Doctor,
    /// Print a completion script for a shell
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
