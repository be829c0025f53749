//! A guest's three standard streams.

use std::sync::Arc;

use super::stream::{Sink, Source};

/// What a guest's descriptors 0, 1 and 2 lead to.
#[derive(Clone)]
pub(crate) struct Streams {
    pub stdin: Arc<dyn Source>,
    pub stdout: Arc<dyn Sink>,
    pub stderr: Arc<dyn Sink>,
}

/// In characters.
#[derive(Clone, Copy)]
pub(crate) struct TerminalSize {
    pub rows: u16,
    pub columns: u16,
}
