//! Between WASI's streams, which have one owner, and the terms of [`crate::streams`].

use async_trait::async_trait;
use bytes::Bytes;
use wasmtime_wasi::p2::{self, DynInputStream, DynOutputStream};

use crate::error::Error;
use crate::streams::{Input, Output, StreamError, StreamResult};

/// Carries WASI's own error through a shared stream, so that a guest can still ask for its code.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct WasiError(wasmtime::Error);

impl From<p2::StreamError> for StreamError {
    fn from(error: p2::StreamError) -> Self {
        match error {
            p2::StreamError::Closed => Self::Closed,
            p2::StreamError::LastOperationFailed(error) => Self::Failed(WasiError(error).into()),
            p2::StreamError::Trap(error) => match error.downcast::<Error>() {
                Ok(ours) => Self::Fatal(ours),
                Err(error) => Self::Failed(WasiError(error).into()),
            },
        }
    }
}

impl From<StreamError> for p2::StreamError {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Closed => Self::Closed,
            StreamError::Fatal(error) => Self::Trap(error.into()),
            StreamError::Failed(error) => Self::LastOperationFailed(unbox(error)),
        }
    }
}

/// Restores an error's concrete type, which the functions that give a guest its code look for.
fn unbox(error: Box<dyn std::error::Error + Send + Sync>) -> wasmtime::Error {
    match error.downcast::<WasiError>() {
        Ok(wasi) => wasi.0,
        Err(error) => match error.downcast::<std::io::Error>() {
            Ok(io) => (*io).into(),
            Err(error) => wasmtime::Error::from_boxed(error),
        },
    }
}

pub(super) struct WasiInput(pub DynInputStream);

#[async_trait]
impl Input for WasiInput {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        Ok(self.0.read(size)?)
    }

    async fn ready(&mut self) {
        self.0.ready().await;
    }
}

pub(super) struct WasiOutput(pub DynOutputStream);

#[async_trait]
impl Output for WasiOutput {
    fn write(&mut self, bytes: &mut Bytes) -> StreamResult<()> {
        match self.0.check_write()?.min(bytes.len()) {
            0 => Ok(()),
            length => Ok(self.0.write(bytes.split_to(length))?),
        }
    }

    fn is_busy(&mut self) -> StreamResult<bool> {
        match self.0.check_write() {
            Err(p2::StreamError::Closed) => Ok(false),
            room => Ok(room? == 0),
        }
    }

    async fn ready(&mut self) {
        self.0.ready().await;
    }

    async fn flush(&mut self) -> StreamResult<()> {
        self.0.flush()?;
        Ok(self.0.write_ready().await.map(drop)?)
    }
}
