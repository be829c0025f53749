//! A TCP connection as a pair of `wasi:io` streams.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use wasmtime_wasi::p2::{
    DynInputStream, DynOutputStream, InputStream, OutputStream, Pollable, StreamError, StreamResult,
};

use crate::network::{TcpConnection, TcpWriter};

pub(super) fn streams(connection: &Arc<TcpConnection>) -> (DynInputStream, DynOutputStream) {
    let writer = TcpWriter::new(connection.clone());
    (
        Box::new(Input(connection.clone())),
        Box::new(Output(writer)),
    )
}

fn stream_error(error: io::Error) -> StreamError {
    match error.kind() {
        io::ErrorKind::BrokenPipe => StreamError::Closed,
        _ => StreamError::LastOperationFailed(error.into()),
    }
}

struct Input(Arc<TcpConnection>);

#[async_trait::async_trait]
impl Pollable for Input {
    async fn ready(&mut self) {
        self.0.readable().await;
    }
}

#[async_trait::async_trait]
impl InputStream for Input {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let read = self.0.read(size);
        let read = read.map_err(|error| StreamError::LastOperationFailed(error.into()))?;
        read.ok_or(StreamError::Closed)
    }
}

struct Output(TcpWriter);

#[async_trait::async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {
        self.0.drained().await;
    }
}

#[async_trait::async_trait]
impl OutputStream for Output {
    fn check_write(&mut self) -> StreamResult<usize> {
        self.0.capacity().map_err(stream_error)
    }

    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > self.check_write()? {
            return Err(StreamError::trap("wrote more than check-write allows"));
        }
        self.0.write(bytes).map_err(stream_error)
    }

    fn flush(&mut self) -> StreamResult<()> {
        self.check_write().map(drop)
    }

    /// Finish sending, because the guest was already told that these bytes were written.
    async fn cancel(&mut self) {
        self.0.drained().await;
    }
}
