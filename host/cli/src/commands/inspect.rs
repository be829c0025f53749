//! `cohab inspect`

use anyhow::Result;
use clap::ValueHint;
use cohab::Inspection;
use serde_json::json;

use crate::context::Context;
use crate::{exit, terminal};

#[derive(clap::Args)]
pub struct Args {
    /// A path or a bundled program's name
    #[arg(value_hint = ValueHint::FilePath)]
    program: String,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let host = context.host(1)?;
    let inspecting = async {
        host.inspect(&*args.program)
            .await
            .map_err(exit::from_loading)
    };
    let found = context.unless_stopped(inspecting).await?;
    if args.json {
        terminal::print(json!({
            "agent": found.agent,
            "process": found.process,
            "preview1": found.preview1,
            "imports": found.imports,
            "missing": found.missing,
        }))?;
    } else {
        terminal::print(terminal::printable(&describe(&found)))?;
    }
    Ok(0)
}

fn describe(found: &Inspection) -> String {
    let kind = match (found.agent, found.process) {
        (true, true) => "agent and process",
        (true, false) => "agent",
        (false, true) => "process",
        (false, false) => "none that this host can run",
    };
    let format = if found.preview1 {
        "preview 1 module"
    } else {
        "component"
    };
    let mut text = format!("kind: {kind} ({format})\nimports:{}", list(&found.imports));
    if !found.missing.is_empty() {
        text += &format!("\nmissing from this host:{}", list(&found.missing));
    }
    text
}

fn list(names: &[String]) -> String {
    if names.is_empty() {
        return " none".to_owned();
    }
    names.iter().flat_map(|name| ["\n  ", name]).collect()
}
