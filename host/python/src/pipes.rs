//! The ends of a process's stdio.

use std::sync::Arc;

use cohab::{PipeReader, PipeWriter};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Mutex;

use crate::call::{Call, Place};
use crate::runtime::ProcessLocal;

const CHUNK: usize = 64 << 10;
/// A longer line comes in pieces, so that a guest cannot fill the host's memory.
const LONGEST_LINE: usize = 16 << 20;

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Reader(ProcessLocal<Arc<Mutex<Buffered>>>);

struct Buffered {
    pipe: BufReader<PipeReader>,
    /// The start of a line, kept here so that a cancelled read loses nothing.
    begun: Vec<u8>,
}

impl Reader {
    pub fn new(pipe: PipeReader) -> Self {
        let pipe = BufReader::with_capacity(CHUNK, pipe);
        let begun = Vec::new();
        Self(ProcessLocal::new(Arc::new(Mutex::new(Buffered {
            pipe,
            begun,
        }))))
    }
}

#[pymethods]
impl Reader {
    /// The next bytes, or none at the end.
    fn read(&self) -> PyResult<Call> {
        let shared = self.0.get()?.clone();
        Ok(Call::new(Place::Here, async move {
            let Buffered { pipe, begun } = &mut *shared.lock().await;
            if begun.is_empty() {
                begun.reserve(CHUNK);
                pipe.read_buf(begun).await?;
            }
            Ok(std::mem::take(begun))
        }))
    }

    /// The next line with its newline, or no bytes at the end.
    fn readline(&self) -> PyResult<Call> {
        let shared = self.0.get()?.clone();
        Ok(Call::new(Place::Here, async move {
            let Buffered { pipe, begun } = &mut *shared.lock().await;
            let room = LONGEST_LINE.saturating_sub(begun.len()) as u64;
            pipe.take(room).read_until(b'\n', begun).await?;
            Ok(std::mem::take(begun))
        }))
    }
}

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Writer(ProcessLocal<Arc<Mutex<PipeWriter>>>);

impl Writer {
    pub fn new(pipe: PipeWriter) -> Self {
        Self(ProcessLocal::new(Arc::new(Mutex::new(pipe))))
    }
}

#[pymethods]
impl Writer {
    fn write(&self, data: PyBackedBytes) -> PyResult<Call> {
        let (pipe, data) = (self.0.get()?.clone(), data.to_vec());
        Ok(Call::new(Place::InOrder, async move {
            Ok(pipe.lock().await.write_all(&data).await?)
        }))
    }

    fn close(&self) -> PyResult<Call> {
        let pipe = self.0.get()?.clone();
        Ok(Call::new(Place::InOrder, async move {
            Ok(pipe.lock().await.shutdown().await?)
        }))
    }
}
