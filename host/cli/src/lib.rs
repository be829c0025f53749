//! The `cohab` command, as a library for the Python package that ships it.
//!
//! The command line and the stored formats are stable. This crate's Rust interface is not: embed
//! the `cohab` crate instead.

pub mod batch;
mod command_line;
mod commands;
mod context;
mod denials;
mod event_log;
mod exit;
mod flags;
mod logging;
mod mcp;
mod report;
mod secrets;
mod session;
mod signals;
mod team;
mod terminal;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Parser;

use crate::command_line::{Command, CommandLine};
use crate::context::Context;
use crate::signals::Signals;

/// How long an interrupted command waits for a copy under way, which then removes what it made.
const INTERRUPTED_COPY: Duration = Duration::from_millis(500);

/// Runs the command with `args`, which start with its own name, and returns its exit code.
///
/// It takes over SIGINT and SIGTERM, so the caller should exit afterwards. Bundled programs are in
/// `default_programs_dir` unless `COHAB_PROGRAMS_DIR` is set.
pub fn main(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    default_programs_dir: Option<PathBuf>,
) -> u8 {
    let outcome = match CommandLine::try_parse_from(args.into_iter().map(Into::into)) {
        Ok(line) => run(line.command, default_programs_dir),
        Err(usage) if usage.use_stderr() => {
            // There is nowhere left to report a failure of stderr.
            let _ = usage.print();
            Ok(exit::OWN_ERROR)
        }
        Err(help) => help.print().context(terminal::NO_STDOUT).map(|()| 0),
    };
    outcome.unwrap_or_else(|error| {
        terminal::note(format_args!("{error:#}"));
        exit::code(&error)
    })
}

fn run(command: Command, default_programs_dir: Option<PathBuf>) -> Result<u8> {
    logging::start()?;
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    let signals = Signals::listen(&runtime).context("cannot listen for signals")?;
    let context = Context::new(default_programs_dir, signals.stop_token());
    let outcome = runtime.block_on(dispatch(command, &context));
    // A plain drop would wait for a read of stdin, or for a compilation that nobody needs now.
    match (outcome, signals.exit_code()) {
        (Err(error), Some(code)) => {
            runtime.shutdown_timeout(INTERRUPTED_COPY);
            Err(exit::with_code(code, error))
        }
        (outcome, _) => {
            runtime.shutdown_background();
            outcome
        }
    }
}

async fn dispatch(command: Command, context: &Context) -> Result<u8> {
    match command {
        Command::Exec(args) => commands::exec::run(args, context).await,
        Command::Ask(args) => commands::ask::run(args, context).await,
        Command::Run(args) => commands::run::run(args, context).await,
        Command::Mcp(args) => mcp::run(args, context).await,
        Command::Report(args) => report::run(args, context).await,
        Command::New(args) => commands::new::run(args),
        Command::Inspect(args) => commands::inspect::run(args, context).await,
        Command::Compile(args) => commands::compile::run(args, context).await,
        Command::Completions { shell } => command_line::print_completions(shell),
    }
}
