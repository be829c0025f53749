//! What the agent is doing, on stderr for people and in the event log for programs.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use serde_json::Value;

const WIDTH: usize = 300;

/// Shows `text` as one line. A model or a server wrote it, so it may hold anything.
pub fn show(text: &str) {
    let line = one_line(text) + "\n";
    // A failure to show progress must not stop the work.
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let words = words.filter(|word| !word.is_empty());
    let mut characters = words
        .flat_map(|word| [" ", word])
        .skip(1)
        .flat_map(str::chars);
    let mut line: String = characters.by_ref().take(WIDTH).collect();
    if characters.next().is_some() {
        line += "...";
    }
    line
}

/// Logs something that ends now. `data` is an object, and holds no text of the conversation.
pub fn emit(kind: &str, started: Instant, mut data: Value) {
    data["duration_ms"] = (started.elapsed().as_micros() as f64 / 1000.0).into();
    cohab_guest::context::emit(kind, &data.to_string());
}

/// A call of the model or of a tool. Its start is logged too, so that a trace can tell what it caused.
pub struct Call {
    kind: &'static str,
    data: Value,
    started: Instant,
}

impl Call {
    /// `data` is an object, which both events hold.
    pub fn start(kind: &'static str, mut data: Value) -> Self {
        static CALLS: AtomicU64 = AtomicU64::new(1);
        data["call"] = CALLS.fetch_add(1, Relaxed).into();
        cohab_guest::context::emit(&format!("{kind}.start"), &data.to_string());
        let started = Instant::now();
        Self {
            kind,
            data,
            started,
        }
    }

    pub fn finish(self, mut outcome: Value) {
        for (name, value) in self.data.as_object().into_iter().flatten() {
            outcome[name] = value.clone();
        }
        emit(self.kind, self.started, outcome);
    }
}
