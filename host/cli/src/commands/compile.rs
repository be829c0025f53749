//! `cohab compile`

use std::path::PathBuf;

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

    /// Write code that other machines can load to this directory, in place of the cache
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    portable: Option<PathBuf>,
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
        let compiling = async {
            let compiled = match &args.portable {
                Some(dir) => host.precompile(&**name, dir).await,
                None => host.program(&**name).await.map(drop),
            };
            compiled.map_err(exit::from_loading)
        };
        context.unless_stopped(compiling).await?;
    }
    terminal::print(terminal::printable(&format!(
        "compiled {}",
        names.join(", ")
    )))?;
    Ok(0)
}
