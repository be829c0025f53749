//! Byte streams that several guests can hold at once. Nothing here knows what a guest runs on.

mod capture;
mod inherited;
mod owner;
mod pipe;
mod shared;
mod stdio;
mod stream;

pub(crate) use capture::Capture;
pub(crate) use inherited::{host_stderr, host_stdin, host_stdout, is_host_output_merged};
pub use owner::{PipeReader, PipeWriter};
pub(crate) use pipe::pipe;
pub(crate) use shared::{Input, Output, SharedSink, SharedSource};
pub(crate) use stdio::{StreamEnd, Streams, TerminalSize};
pub(crate) use stream::{
    CHUNK, FileBehind, FileFacts, Null, Sink, Source, StreamError, StreamResult,
};
