//! The `cohab` command. Its one function, [`main`], lets the Python package ship it too.
//!
//! To embed cohab, use the `cohab` and `cohab-teams` crates.

mod command_line;
mod commands;
mod console;
mod context;
mod exit;
mod flags;
mod help;
mod interactive;
mod logging;
mod mcp;
mod progress;
mod pull_progress;
mod report;
mod results_table;
mod scaffold;
mod signals;
mod terminal;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Parser;
use cohab_teams::text::shorten;

use crate::command_line::{Command, CommandLine};
use crate::context::Context;
use crate::exit::Failure;
use crate::signals::Signals;

/// How long an interrupted command waits for a copy in progress to remove its partial output.
const INTERRUPTED_COPY: Duration = Duration::from_millis(500);

/// A usage error quotes the bad argument, which may be of any length.
const LONGEST_USAGE_ERROR: usize = 2000;

/// Runs the command with `args`, which start with its own name, and returns its exit code.
///
/// It takes over SIGINT and SIGTERM, so the caller should exit afterwards. Bundled programs are in
/// `default_programs_dir` unless `COHAB_PROGRAMS_DIR` is set.
pub fn main(
    args: impl IntoIterator<Item = impl Into<OsString>>,
    default_programs_dir: Option<PathBuf>,
) -> u8 {
    let result = match CommandLine::try_parse_from(args.into_iter().map(Into::into)) {
        Ok(line) => run(line.command, default_programs_dir),
        Err(usage) if usage.use_stderr() => {
            let text = usage.render().to_string();
            // There is nowhere left to report a failure of stderr.
            let _ = if text.len() > LONGEST_USAGE_ERROR {
                io::stderr().write_all(shorten(&text, LONGEST_USAGE_ERROR).as_bytes())
            } else {
                usage.print()
            };
            Ok(exit::OWN_ERROR)
        }
        Err(help) => help.print().context(terminal::NO_STDOUT).map(|()| 0),
    };
    result.unwrap_or_else(|error| {
        let Failure { code, message } = error.into();
        terminal::note(message);
        code
    })
}

fn run(command: Command, default_programs_dir: Option<PathBuf>) -> Result<u8> {
    logging::start()?;
    let runtime = tokio::runtime::Runtime::new().context("cannot start threads")?;
    let signals = Signals::listen(&runtime).context("cannot listen for signals")?;
    let context = Context::new(default_programs_dir, signals.stop());
    let result = runtime.block_on(dispatch(command, &context));
    cohab_telemetry::shut_down();
    // A plain drop would wait for a read of stdin, or for a compilation that nobody needs now.
    match (result, signals.exit_code()) {
        (Err(error), Some(code)) => {
            runtime.shutdown_timeout(INTERRUPTED_COPY);
            let Failure { message, .. } = error.into();
            Err(Failure { code, message }.into())
        }
        (result, _) => {
            runtime.shutdown_background();
            result
        }
    }
}

async fn dispatch(command: Command, context: &Context) -> Result<u8> {
    match command {
        Command::Demo(args) => commands::demo::run(args, context).await,
        Command::Exec(args) => commands::exec::run(args, context).await,
        Command::Ask(args) => commands::ask::run(args, context).await,
        Command::Run(args) => commands::run::run(args, context).await,
        Command::Mcp(args) => mcp::run(args, context).await,
        Command::Report(args) => report::run(args, context).await,
        Command::New(args) => commands::new::run(args),
        Command::Image(args) => commands::image::run(args, context).await,
        Command::Inspect(args) => commands::inspect::run(args, context).await,
        Command::Compile(args) => commands::compile::run(args, context).await,
        Command::Doctor => commands::doctor::run().await,
        Command::Completions { shell } => command_line::print_completions(shell),
    }
}
