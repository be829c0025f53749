//! Shows what a team's guests print, line by line under their names.

use std::fmt::Write as _;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, SetOnce};

use super::model::Team;
use crate::terminal;

/// A longer line is shown in pieces, so that it need not be held.
const LONGEST_LINE: u64 = 64 << 10;
const COLOURS: [u8; 5] = [36, 33, 32, 35, 34];

#[derive(Clone)]
pub struct Console(Arc<Shared>);

struct Shared {
    /// One for each entry.
    labels: Vec<String>,
    outputs: Mutex<(tokio::io::Stdout, tokio::io::Stderr)>,
    stdout_error: SetOnce<io::Error>,
}

#[derive(Clone, Copy)]
pub enum Channel {
    Stdout,
    Stderr,
}

impl Console {
    pub fn new(team: &Team) -> Self {
        let names = || team.entries.iter().map(|entry| &entry.name);
        let width = names().map(|name| name.chars().count()).max().unwrap_or(0);
        let coloured = io::stdout().is_terminal()
            && io::stderr().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let label = |(name, colour)| {
            if coloured {
                format!("\x1b[{colour}m{name:width$} |\x1b[0m")
            } else {
                format!("{name:width$} |")
            }
        };
        Self(Arc::new(Shared {
            labels: names().zip(COLOURS.iter().cycle()).map(label).collect(),
            outputs: Mutex::new((tokio::io::stdout(), tokio::io::stderr())),
            stdout_error: SetOnce::new(),
        }))
    }

    /// Fails once stdout does, and never ends otherwise.
    pub async fn broken<T>(&self) -> Result<T> {
        let error = self.0.stdout_error.wait().await;
        anyhow::bail!("{}: {error}", terminal::NO_STDOUT)
    }

    /// Shows all that `source` yields.
    pub async fn follow(&self, entry: usize, channel: Channel, source: impl AsyncRead + Unpin) {
        let mut source = BufReader::with_capacity(LONGEST_LINE as usize, source);
        let mut lines = Vec::new();
        loop {
            let read = (&mut source)
                .take(LONGEST_LINE)
                .read_until(b'\n', &mut lines)
                .await;
            // Whole lines that have already arrived go out in the same write.
            if lines.ends_with(b"\n") && source.buffer().contains(&b'\n') {
                continue;
            }
            let more = matches!(read, Ok(1..));
            let cut = match lines.utf8_chunks().last() {
                Some(chunk) if more => chunk.invalid().len(),
                _ => 0,
            };
            let split_character = lines.split_off(lines.len() - cut);
            self.show(entry, channel, &String::from_utf8_lossy(&lines))
                .await;
            lines = split_character;
            if !more {
                return;
            }
        }
    }

    pub async fn show(&self, entry: usize, channel: Channel, text: &str) {
        let mut block = String::new();
        for line in text.lines() {
            let _ = writeln!(
                block,
                "{} {}",
                self.0.labels[entry],
                terminal::printable(line)
            );
        }
        if block.is_empty() {
            return;
        }
        let (stdout, stderr) = &mut *self.0.outputs.lock().await;
        match channel {
            Channel::Stdout => {
                if let Err(error) = write(stdout, &block).await {
                    let _ = self.0.stdout_error.set(error);
                }
            }
            // The team's result is still wanted without stderr.
            Channel::Stderr => drop(write(stderr, &block).await),
        }
    }
}

async fn write(output: &mut (impl AsyncWriteExt + Unpin), text: &str) -> io::Result<()> {
    output.write_all(text.as_bytes()).await?;
    output.flush().await
}
