//! An agent driven by any model behind chat completions, OpenAI's Responses or Anthropic's Messages.

mod budget;
mod compaction;
mod conversation;
mod history;
mod model;
mod progress;
mod settings;
mod tools;
mod transcript;

use cohab_guest::{Answer, Handler, Request};
use libc_fixes as _;

use crate::conversation::Conversation;
use crate::settings::Settings;

/// If the settings are invalid, every message is answered with that error.
struct Llm(Result<Conversation, String>);

impl Handler for Llm {
    fn handle(&mut self, request: Request) -> Answer {
        let conversation = self.0.as_mut().map_err(|problem| problem.as_str())?;
        Ok(conversation.answer(request.text)?)
    }
}

cohab_guest::agent!(Llm(Settings::from_env().map(Conversation::new)));
