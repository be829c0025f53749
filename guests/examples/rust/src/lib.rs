//! An agent that keeps notes in the shared workspace and counts its messages.

use std::{env, fs::File, io::Write};

use cohab_guest::{Answer, Handler, Request};

struct NoteTaker {
    count: u32,
}

impl Handler for NoteTaker {
    fn handle(&mut self, Request { text, .. }: Request) -> Answer {
        self.count += 1;
        let role = env::var("ROLE").map_err(|_| "set ROLE")?;
        let mut notes = File::options()
            .create(true)
            .append(true)
            .open("/notes.txt")?;
        notes.write_all(format!("{role}: {text}\n").as_bytes())?;
        Ok(format!(
            "rust agent {role} answered message {}: {text}",
            self.count
        ))
    }
}

cohab_guest::agent!(NoteTaker { count: 0 });
