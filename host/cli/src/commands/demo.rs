//! `cohab demo`. Its files are those of `guests/demo`.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use clap::ValueHint;
use include_dir::{Dir, include_dir};

use super::run;
use crate::context::Context;
use crate::scaffold::{create_empty, write, write_tree};
use crate::terminal::{self, printable, shell_word};

static PROJECT: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guests/demo/project");
static SCRIPTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../guests/demo/scripts");
const SURVEY: &[u8] = include_bytes!("../../../../guests/demo/survey.toml");
const REPAIR: &[u8] = include_bytes!("../../../../guests/demo/repair.toml");

#[derive(clap::Args)]
pub struct Args {
    /// The directory for the first team to survey [default: the demo's own project]
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    source: Option<PathBuf>,

    /// A new directory for the team files, workspaces and event logs [default: a temporary one]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    if let Some(source) = &args.source {
        ensure!(source.is_dir(), "{} is not a directory", source.display());
    }
    let out = match args.out {
        Some(out) => create_empty(&out).map(|()| out)?,
        None => tempfile::TempDir::with_prefix("demo-of-cohab-")
            .context("cannot create a temporary directory")?
            .keep(),
    };
    write_files(&out)?;
    let source = args.source.unwrap_or_else(|| out.join("project"));
    let source = std::path::absolute(source)?;
    symlink(&source, out.join("source")).context("cannot link to the directory to survey")?;

    let survey = format!(
        "1. Workers survey {}, and a reviewer checks their results",
        source.display()
    );
    let repair =
        "2. Three fixers mend a Python project in one workspace, and a judge runs its tests";
    let mut code = 0;
    for (name, title) in [("survey", &*survey), ("repair", repair)] {
        terminal::print(format_args!("\n{}\n", printable(title)))?;
        let (team, events) = (format!("{name}.toml"), format!("{name}-events.jsonl"));
        let once = run::Args::once(out.join(team), out.join(events));
        code = code.max(run::run(once, context).await?);
    }
    let log = shell_word(&out.join("repair-events.jsonl").to_string_lossy());
    terminal::print(printable(&format!(
        "\nThe team files, workspaces and event logs are in {}\n\
         To see who did what:\n\n  cohab report {log} -o report.html",
        out.display()
    )))?;
    Ok(code)
}

fn write_files(out: &Path) -> Result<()> {
    write(&out.join("survey.toml"), SURVEY)?;
    write(&out.join("repair.toml"), REPAIR)?;
    write_tree(&out.join("scripts"), &SCRIPTS)?;
    write_tree(&out.join("project"), &PROJECT)?;
    write_tree(&out.join("repair-workspace"), &PROJECT)?;
    create_empty(&out.join("survey-workspace"))
}
