//! `cohab compile`

use anyhow::{Result, anyhow};
use clap::ValueHint;

use crate::context::Context;
use crate::{exit, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Paths or bundled programs' names; by default, every bundled program
    #[arg(value_name = "PROGRAM", value_hint = ValueHint::FilePath)]
    programs: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let host = context.host(1)?;
    let names = if args.programs.is_empty() {
        host.bundled()
    } else {
        args.programs
    };
    if names.is_empty() {
        let error = anyhow!("no bundled programs are installed; name the programs to compile");
        return Err(exit::with_code(exit::NO_SUCH_PROGRAM, error));
    }
    for name in &names {
        let compiling = async { host.program(&**name).await.map_err(exit::from_loading) };
        context.unless_stopped(compiling).await?;
    }
    terminal::print(terminal::printable(&format!(
        "compiled {}",
        names.join(", ")
    )))?;
    Ok(0)
}
