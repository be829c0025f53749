//! `cohab report`: one self-contained page for an event log or a batch.
//!
//! This side checks the records and embeds them unchanged. The scripts in `page/` draw them.

mod batch;
mod html;
mod log;
mod records;
mod shown;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use cohab_teams::RESULTS;

use self::html::Page;
use crate::context::Context;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// An event log, or the directory of a batch
    #[arg(value_name = "EVENTS_OR_DIR")]
    input: PathBuf,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let writing = tokio::task::spawn_blocking(move || write(&args));
    context.unless_stopped(async { writing.await? }).await
}

fn write(Args { input, output }: &Args) -> Result<u8> {
    let cannot_write = || format!("cannot write {}", output.display());
    let source = input
        .canonicalize()
        .with_context(|| records::cannot_read(input))?;
    let is_a_record = output
        .extension()
        .is_some_and(|extension| extension == "jsonl" || extension == "json");
    ensure!(
        !is_a_record && output.canonicalize().ok().as_ref() != Some(&source),
        "the page would replace {}; give it a name that ends in .html",
        output.display()
    );

    // The page is whole before the output is touched, and the output may be a pipe.
    let mut draft = BufWriter::new(tempfile::tempfile().with_context(cannot_write)?);
    let mut page = Page::begin(&mut draft)?;
    let subject = match source.parent() {
        Some(batch) if source.is_file() && source.ends_with(RESULTS) => batch,
        _ => &source,
    };
    let name = subject.file_name().unwrap_or_default().to_string_lossy();
    page.value("title", &name)?;
    match subject.is_dir() {
        true => batch::embed(subject, &mut page)?,
        false => log::embed_alone(input, &mut page)?,
    }
    page.finish()?;
    save(draft, output).with_context(cannot_write)?;
    terminal::note(format_args!("wrote {}", output.display()));
    Ok(0)
}

fn save(mut draft: BufWriter<std::fs::File>, output: &Path) -> std::io::Result<()> {
    draft.flush()?;
    std::io::Seek::rewind(&mut draft)?;
    std::io::copy(draft.get_mut(), &mut std::fs::File::create(output)?).map(drop)
}
