//! The `cohab` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    cohab_cli::main(std::env::args_os(), None).into()
}
