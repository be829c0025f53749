//! The stdio of a component that a native process called. The caller does the reading and writing.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::mpsc::error::{TryRecvError, TrySendError};
use tokio::sync::mpsc::{Receiver, Sender};

use crate::limits::Budget;
use crate::streams::{
    CHUNK, Input, Output, SharedSink, SharedSource, StreamError, StreamResult, Streams,
};

const STDOUT: u8 = 1;
pub(super) const STDERR: u8 = 2;

/// What the caller is to do next. One queue keeps stdout and stderr in order.
pub(super) enum Step {
    /// Read at most this many bytes of stdin.
    Read(usize),
    Write(u8, Bytes),
    Exit(u8),
}

/// `answers` gets the bytes for each [`Step::Read`], or none at the end of the input.
pub(super) fn new(steps: &Sender<Step>, answers: Receiver<Vec<u8>>, memory: &Budget) -> Streams {
    let sink = |descriptor| {
        let steps = steps.clone();
        Arc::new(SharedSink::new(
            CallerOutput { steps, descriptor },
            false,
            memory,
        ))
    };
    let input = CallerInput {
        steps: steps.clone(),
        answers,
        state: State::Idle,
    };
    Streams {
        stdin: Arc::new(SharedSource::new(input, false)),
        stdout: sink(STDOUT),
        stderr: sink(STDERR),
        others: Default::default(),
    }
}

/// Asks the caller for input only when the component reads, since a shell loop around the caller
/// may need the rest.
struct CallerInput {
    steps: Sender<Step>,
    answers: Receiver<Vec<u8>>,
    state: State,
}

enum State {
    Idle,
    Asked,
    Holding(Bytes),
    Ended,
}

impl State {
    fn after(answer: Option<Vec<u8>>) -> Self {
        let bytes = answer.filter(|bytes| !bytes.is_empty());
        bytes.map_or(Self::Ended, |bytes| Self::Holding(bytes.into()))
    }
}

#[async_trait]
impl Input for CallerInput {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        match self.answers.try_recv() {
            Err(TryRecvError::Empty) => {}
            answer if matches!(self.state, State::Asked) => self.state = State::after(answer.ok()),
            // The caller is gone, or sent input that was not asked for.
            _ => self.state = State::Ended,
        }
        match &mut self.state {
            State::Ended => return Err(StreamError::Closed),
            State::Holding(held) => {
                let bytes = held.split_to(size.min(held.len()));
                if held.is_empty() {
                    self.state = State::Idle;
                }
                return Ok(bytes);
            }
            State::Idle if size > 0 && self.steps.try_send(Step::Read(size)).is_ok() => {
                self.state = State::Asked;
            }
            State::Idle | State::Asked => {}
        }
        Ok(Bytes::new())
    }

    async fn ready(&mut self) {
        match self.state {
            // Do not ask for input here, because only `read` knows how much to ask for.
            State::Idle => drop(self.steps.reserve().await),
            State::Asked => self.state = State::after(self.answers.recv().await),
            State::Holding(_) | State::Ended => {}
        }
    }
}

struct CallerOutput {
    steps: Sender<Step>,
    descriptor: u8,
}

#[async_trait]
impl Output for CallerOutput {
    fn write(&mut self, bytes: &mut Bytes) -> StreamResult<()> {
        match self.steps.try_reserve() {
            Ok(place) => {
                let chunk = bytes.split_to(bytes.len().min(CHUNK));
                place.send(Step::Write(self.descriptor, chunk));
            }
            Err(TrySendError::Full(())) => {}
            Err(TrySendError::Closed(())) => return Err(StreamError::Closed),
        }
        Ok(())
    }

    async fn ready(&mut self) {
        let _ = self.steps.reserve().await;
    }
}
