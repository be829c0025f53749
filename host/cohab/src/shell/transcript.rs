//! One of a shell's outputs, with the reports taken out of it.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::streams::{CHUNK, Capture, Sink, StreamResult};

/// A report is a line of this byte, the session's token, and the fields of [`Report`].
const MARK: u8 = 0x1e;

#[derive(Clone, Default)]
pub(super) struct Report {
    /// Which request this answers, from 1.
    pub serial: u64,
    pub exit_code: u8,
    /// A native shell's own process id, and then those of its children.
    pub pids: Vec<u32>,
}

impl Report {
    fn parse(line: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(line).ok()?.split_whitespace();
        Some(Self {
            serial: fields.next()?.parse().ok()?,
            exit_code: fields.next()?.parse().ok()?,
            pids: fields.map(|pid| pid.parse().ok()).collect::<Option<_>>()?,
        })
    }
}

pub(super) struct Transcript {
    prefix: Vec<u8>,
    limit: u64,
    state: Mutex<State>,
    latest: watch::Sender<Report>,
}

struct State {
    capture: Arc<Capture>,
    /// Trailing output that is held back because it may be the start of a report.
    held: Vec<u8>,
}

impl Transcript {
    pub fn new(token: &str, limit: u64) -> Arc<Self> {
        Arc::new(Self {
            prefix: [&[MARK], token.as_bytes()].concat(),
            limit,
            state: Mutex::new(State {
                capture: Capture::new(limit),
                held: Vec::new(),
            }),
            latest: watch::Sender::default(),
        })
    }

    pub async fn report(&self, serial: u64) -> Report {
        let mut reports = self.latest.subscribe();
        let report = reports.wait_for(|report| report.serial == serial).await;
        report.expect("`self` holds the sender").clone()
    }

    /// What was written since the last call. Once the shell `has_ended`, no report can follow.
    pub fn take(&self, has_ended: bool) -> Arc<Capture> {
        let mut state = self.state.lock();
        if has_ended {
            let held = std::mem::take(&mut state.held);
            state.capture.keep(&held);
        }
        std::mem::replace(&mut state.capture, Capture::new(self.limit))
    }
}

impl Sink for Transcript {
    fn write(&self, bytes: Bytes) -> StreamResult<()> {
        let State { capture, held } = &mut *self.state.lock();
        held.extend_from_slice(&bytes);
        let (mut rest, mut searched) = (&held[..], 0);
        let plain = loop {
            let Some(at) = rest[searched..].iter().position(|&byte| byte == MARK) else {
                break rest.len();
            };
            let (before, line) = rest.split_at(searched + at);
            searched += at + 1;
            let Some(fields) = line.strip_prefix(&self.prefix[..]) else {
                match self.prefix.starts_with(line) {
                    true => break before.len(),
                    false => continue,
                }
            };
            match fields.iter().position(|&byte| byte == b'\n') {
                Some(end) => {
                    capture.keep(before);
                    if let Some(report) = Report::parse(&fields[..end]) {
                        self.latest.send_replace(report);
                    }
                    (rest, searched) = (&fields[end + 1..], 0);
                }
                None if fields.len() < CHUNK => break before.len(),
                None => {}
            }
        };
        capture.keep(&rest[..plain]);
        *held = rest[plain..].to_vec();
        Ok(())
    }
}
