//! Replacing a long history with the model's summary of it.

use std::time::Instant;

use cohab_toolbox::Excerpt;
use serde_json::json;

use crate::budget::Budget;
use crate::history::History;
use crate::model::{Model, Prompt, Stop, user_message};
use crate::{progress, transcript};

/// A context too small for this many bytes is also too small to work in.
const SHORTEST_EXCERPT: usize = 1024;

const REQUEST: &str = "Below is the record of an agent's work so far. The agent will go on from \
    your summary of it alone. Write that summary: what was asked, what was done and found, with \
    the exact paths, names and values that still matter, and what is left to do.";

/// Leaves one message, with the summary and `task`, and returns the history that it replaces. On a
/// failure `history` is unchanged.
pub fn compact(
    history: &mut History,
    task: &str,
    model: &mut Model,
    budget: &mut Budget,
) -> Result<History, String> {
    progress::show("compacting the conversation");
    let started = Instant::now();
    let before = history.transcript().len();
    let summary = summarise(history.transcript(), model, budget)?;
    let replaced = std::mem::replace(history, History::new(true));
    let message = format!(
        "This conversation grew too long, so here is a summary of it. The files are as you left \
         them.\n\n{summary}\n\nGo on with your work on this message:\n\n{task}"
    );
    history.add_message(&message);
    transcript::message("user", &message);
    let sizes = json!({"bytes_before": before, "bytes_after": history.transcript().len()});
    progress::emit("compaction", started, sizes);
    Ok(replaced)
}

/// The history is sent as plain text, which can be cut anywhere until it fits.
fn summarise(transcript: &str, model: &mut Model, budget: &mut Budget) -> Result<String, String> {
    let mut length = transcript.len();
    loop {
        budget.check()?;
        let request = format!("{REQUEST}\n\n{}", Excerpt::of(transcript, length));
        let prompt = Prompt {
            system: None,
            history: &mut [user_message(&request)],
            tools: None,
        };
        match model.complete(prompt, budget) {
            Ok(completion) if completion.answer.text.trim().is_empty() => {
                return Err("cannot compact the conversation: the model's summary is empty".into());
            }
            Ok(completion) if !matches!(completion.answer.stop(), Stop::Done) => {
                let reason = completion.answer.finish_reason.unwrap_or_default();
                return Err(format!(
                    "cannot compact the conversation: the model's summary broke off ({})",
                    progress::one_line(&reason)
                ));
            }
            Ok(completion) => return Ok(completion.answer.text),
            Err(failure) if failure.is_context_full() && length > SHORTEST_EXCERPT => {
                length = length / 3 * 2;
            }
            Err(failure) => return Err(failure.message),
        }
    }
}
