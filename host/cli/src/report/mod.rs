//! `cohab report`: one self-contained page for an event log or a batch.
//!
//! This side checks the records, embeds them unchanged, and finds what a batch's table must know
//! of every log. The scripts in `page/` draw them.

mod batch;
mod html;
mod log;
mod records;
mod shown;
mod tasks;
mod writes;

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use cohab_teams::RESULTS;

use self::html::Page;
use crate::context::Context;
use crate::terminal;

const ROOM_FOR_DETAILS: u64 = (log::MAX_LOG_MIB << 20) / 2;

#[derive(clap::Args)]
pub struct Args {
    /// An event log, or the directory of a batch
    #[arg(value_name = "EVENTS_OR_DIR")]
    input: PathBuf,
    /// Compare the batch with this earlier batch of the same tasks
    #[arg(long, value_name = "DIR")]
    compare: Option<PathBuf>,
    /// The page to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let writing = tokio::task::spawn_blocking(move || write(&args));
    context.unless_stopped(async { writing.await? }).await
}

fn write(
    Args {
        input,
        compare,
        output,
    }: &Args,
) -> Result<u8> {
    let cannot_write = || format!("cannot write {}", output.display());
    let subject = subject_of(input)?;
    let is_a_record = output
        .extension()
        .is_some_and(|extension| extension == "jsonl" || extension == "json");
    ensure!(
        !is_a_record && output.canonicalize().ok() != input.canonicalize().ok(),
        "the page would replace {}; give it a name that ends in .html",
        output.display()
    );

    // The page is whole before the output is touched, and the output may be a pipe.
    let mut draft = BufWriter::new(tempfile::tempfile().with_context(cannot_write)?);
    let mut page = Page::begin(&mut draft)?;
    match compare {
        Some(earlier) => embed_comparison(&subject, &subject_of(earlier)?, &mut page)?,
        None => {
            page.value("title", &name_of(&subject, 1))?;
            match subject.is_dir() {
                true => drop(batch::embed(&subject, "", ROOM_FOR_DETAILS, &mut page)?),
                false => log::embed_alone(input, &mut page)?,
            }
        }
    }
    page.finish()?;
    save(draft, output).with_context(cannot_write)?;
    terminal::note(format_args!("wrote {}", output.display()));
    Ok(0)
}

/// The log or the batch's directory that `input` stands for.
fn subject_of(input: &Path) -> Result<PathBuf> {
    let mut source = input
        .canonicalize()
        .with_context(|| records::cannot_read(input))?;
    if source.is_file() && source.ends_with(RESULTS) {
        source.pop();
    }
    Ok(source)
}

/// The last `parts` of a path. The rest is nobody's business on a page that is passed on.
fn name_of(path: &Path, parts: usize) -> String {
    let skipped = path.iter().count().saturating_sub(parts);
    PathBuf::from_iter(path.iter().skip(skipped))
        .display()
        .to_string()
}

fn embed_comparison(later: &Path, earlier: &Path, page: &mut Page) -> Result<()> {
    for path in [later, earlier] {
        ensure!(
            path.is_dir(),
            "--compare needs two batches, and {} is not a batch's directory",
            path.display()
        );
    }
    ensure!(
        later != earlier,
        "--compare needs two batches, and both are {}",
        later.display()
    );
    let alike = later.iter().rev().zip(earlier.iter().rev());
    let parts = 1 + alike.take_while(|(a, b)| a == b).count();
    page.value("title", &name_of(later, parts))?;
    page.value("earlier-title", &name_of(earlier, parts))?;
    let ids = batch::embed(later, "", ROOM_FOR_DETAILS / 2, page)?;
    let earlier_ids = batch::embed(earlier, "earlier-", ROOM_FOR_DETAILS / 2, page)?;
    ensure!(
        !ids.is_disjoint(&earlier_ids),
        "--compare needs batches of the same tasks, and no task id has a result in both {} and {}",
        later.display(),
        earlier.display()
    );
    Ok(())
}

fn save(mut draft: BufWriter<std::fs::File>, output: &Path) -> std::io::Result<()> {
    draft.flush()?;
    std::io::Seek::rewind(&mut draft)?;
    std::io::copy(draft.get_mut(), &mut std::fs::File::create(output)?).map(drop)
}
