//! Shows what a team's guests print, line by line under their names.

use std::fmt::Write as _;
use std::io::{self, IsTerminal};
use std::sync::OnceLock;

use anyhow::{Result, bail};
use cohab::PipeReader;
use cohab_teams::{LiveOutput, Stop, Team};
use futures::future::BoxFuture;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use crate::results_table::name_width;
use crate::terminal;

/// A longer line is shown in pieces, so that it need not be held.
const LONGEST_LINE: u64 = 64 << 10;
const COLOURS: [u8; 5] = [36, 33, 32, 35, 34];

pub struct Console {
    /// One for each entry.
    labels: Vec<String>,
    outputs: Mutex<(tokio::io::Stdout, tokio::io::Stderr)>,
    stdout_error: OnceLock<io::Error>,
    stop: Stop,
}

#[derive(Clone, Copy)]
enum Channel {
    Stdout,
    Stderr,
}

impl Console {
    /// `stop` is requested if stdout fails.
    pub fn new(team: &Team, stop: Stop) -> Self {
        let width = name_width(team.entry_names());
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
        Self {
            labels: team
                .entry_names()
                .zip(COLOURS.iter().cycle())
                .map(label)
                .collect(),
            outputs: Mutex::new((tokio::io::stdout(), tokio::io::stderr())),
            stdout_error: OnceLock::new(),
            stop,
        }
    }

    /// Fails if a write to stdout has failed.
    pub fn check(&self) -> Result<()> {
        match self.stdout_error.get() {
            Some(error) => bail!("{}: {error}", terminal::NO_STDOUT),
            None => Ok(()),
        }
    }

    /// Shows all that `source` yields.
    async fn show_all(&self, entry: usize, channel: Channel, source: PipeReader) {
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

    async fn show(&self, entry: usize, channel: Channel, text: &str) {
        let mut block = String::new();
        for line in text.lines() {
            let _ = writeln!(
                block,
                "{} {}",
                self.labels[entry],
                terminal::printable(line)
            );
        }
        if block.is_empty() {
            return;
        }
        let (stdout, stderr) = &mut *self.outputs.lock().await;
        match channel {
            Channel::Stdout => {
                if let Err(error) = write(stdout, &block).await {
                    let _ = self.stdout_error.set(error);
                    self.stop.request();
                }
            }
            // Ignore a failed write: the team's result is still wanted if stderr is broken.
            Channel::Stderr => drop(write(stderr, &block).await),
        }
    }
}

impl LiveOutput for Console {
    fn follow(&self, entry: usize, stdout: PipeReader, stderr: PipeReader) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            tokio::join!(
                self.show_all(entry, Channel::Stdout, stdout),
                self.show_all(entry, Channel::Stderr, stderr),
            );
        })
    }

    fn reply<'a>(&'a self, entry: usize, text: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(self.show(entry, Channel::Stdout, text))
    }
}

async fn write(output: &mut (impl AsyncWriteExt + Unpin), text: &str) -> io::Result<()> {
    output.write_all(text.as_bytes()).await?;
    output.flush().await
}
