//! Writes events to files as JSON Lines.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use cohab::Event;
use futures::{Stream, StreamExt};
use tokio::fs::File;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout_at};

use crate::error::lost_write;

/// Events wait this long, or for this many bytes, so that a short run costs one write.
const LINGER: Duration = Duration::from_millis(100);
const CHUNK: usize = 256 << 10;

pub struct EventLog {
    files: Vec<(PathBuf, File)>,
    pending: Vec<u8>,
}

impl EventLog {
    /// Creates or empties each file. With none, events are dropped.
    pub fn create(paths: &[PathBuf]) -> Result<Self> {
        let create = |path: &PathBuf| {
            let file = std::fs::File::create(path)
                .with_context(|| format!("cannot write events to {}", path.display()))?;
            Ok((path.clone(), File::from_std(file)))
        };
        Ok(Self {
            files: paths.iter().map(create).collect::<Result<_>>()?,
            pending: Vec::new(),
        })
    }

    /// Writes every event, until they end or a write fails.
    pub async fn record(&mut self, mut events: impl Stream<Item = Event> + Unpin) -> Result<()> {
        while let Some(first) = events.next().await {
            if self.files.is_empty() {
                continue;
            }
            self.push(&first)?;
            let deadline = Instant::now() + LINGER;
            while self.pending.len() < CHUNK {
                match timeout_at(deadline, events.next()).await {
                    Ok(Some(event)) => self.push(&event)?,
                    Ok(None) => return self.flush().await,
                    Err(_) => break,
                }
            }
            self.flush().await?;
        }
        Ok(())
    }

    fn push(&mut self, event: &Event) -> Result<()> {
        serde_json::to_writer(&mut self.pending, event)?;
        self.pending.push(b'\n');
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        for (path, file) in &mut self.files {
            let written = file.write_all(&self.pending).await;
            written
                .and(file.flush().await)
                .map_err(|cause| lost_write(path, "events to ", cause))?;
        }
        self.pending.clear();
        Ok(())
    }
}
