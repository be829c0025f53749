//! Wakes an asyncio event loop from any thread.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Wake, Waker};

use parking_lot::Mutex;
use pyo3::prelude::*;

/// A descriptor that is readable while some call is ready to be polled again.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Bell(Arc<Shared>);

struct Shared {
    rung: Mutex<Vec<u64>>,
    reader: UnixStream,
    writer: UnixStream,
}

#[pymethods]
impl Bell {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        let rung = Mutex::default();
        Ok(Self(Arc::new(Shared {
            rung,
            reader,
            writer,
        })))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    /// The keys that were rung since the last time.
    fn take(&self) -> Vec<u64> {
        // Read first: a ring between these two steps then leaves a spare byte, not a lost key.
        let _ = (&self.0.reader).read(&mut [0; 16]);
        std::mem::take(&mut self.0.rung.lock())
    }
}

impl Bell {
    pub fn waker(&self, key: u64) -> Waker {
        let bell = self.0.clone();
        Arc::new(Ringer { bell, key }).into()
    }
}

struct Ringer {
    bell: Arc<Shared>,
    key: u64,
}

impl Wake for Ringer {
    fn wake(self: Arc<Self>) {
        let mut rung = self.bell.rung.lock();
        rung.push(self.key);
        let first = rung.len() == 1;
        drop(rung);
        if first {
            // This fails only when the socket is full, and so readable already.
            let _ = (&self.bell.writer).write(&[0]);
        }
    }
}
