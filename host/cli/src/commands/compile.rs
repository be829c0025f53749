//! `cohab compile`

use anyhow::Result;
use clap::ValueHint;
use cohab_teams::{Error, ErrorKind};

use crate::context::Context;
use crate::{exit, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// Paths or bundled programs' names; by default, every bundled program
    #[arg(value_name = "PROGRAM", value_hint = ValueHint::FilePath)]
    programs: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let host = context
        .host_builder(1)
        .pool(false)
        .require_cache(true)
        .build()?;
    let names = if args.programs.is_empty() {
        host.bundled()
    } else {
        args.programs
    };
    if names.is_empty() {
        let message = "no bundled programs are installed; name the programs to compile";
        return Err(Error::new(ErrorKind::NoSuchProgram, message).into());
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
