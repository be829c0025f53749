//! The streams that a guest starts with.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::stream::{Null, Sink, Source};

/// What a guest's descriptors lead to.
#[derive(Clone)]
pub(crate) struct Streams {
    pub stdin: Arc<dyn Source>,
    pub stdout: Arc<dyn Sink>,
    pub stderr: Arc<dyn Sink>,
    /// The descriptors above 2, which only a component gets.
    pub others: BTreeMap<u32, StreamEnd>,
}

#[derive(Clone)]
pub(crate) enum StreamEnd {
    Input(Arc<dyn Source>),
    Output(Arc<dyn Sink>),
}

impl Streams {
    /// No input, and outputs that are discarded.
    pub fn null() -> Self {
        Self {
            stdin: Arc::new(Null),
            stdout: Arc::new(Null),
            stderr: Arc::new(Null),
            others: BTreeMap::new(),
        }
    }

    pub fn outputs(&self) -> Vec<Arc<dyn Sink>> {
        let others = self.others.values().filter_map(|end| match end {
            StreamEnd::Input(_) => None,
            StreamEnd::Output(sink) => Some(sink),
        });
        let all = [&self.stdout, &self.stderr].into_iter().chain(others);
        all.cloned().collect()
    }
}

/// A terminal's size, in characters.
#[derive(Clone, Copy)]
pub(crate) struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}
