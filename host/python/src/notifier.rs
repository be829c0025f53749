//! Wakes an asyncio event loop from any thread.

use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Wake, Waker};

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::host_os_error;

/// A descriptor that is readable while some call is ready to be polled again.
#[pyclass(frozen, module = "cohab._cohab")]
pub struct Notifier(Arc<Shared>);

struct Shared {
    woken: Mutex<Vec<u64>>,
    reader: UnixStream,
    writer: UnixStream,
}

impl Shared {
    fn new() -> io::Result<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self {
            woken: Mutex::default(),
            reader,
            writer,
        })
    }
}

#[pymethods]
impl Notifier {
    #[new]
    fn new() -> PyResult<Self> {
        let shared = Shared::new().map_err(|cause| host_os_error("join the event loop", &cause))?;
        Ok(Self(Arc::new(shared)))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    /// The keys of the calls that were woken since the last time.
    fn take(&self) -> Vec<u64> {
        // Read first: a wake between these two steps then leaves a spare byte, not a lost key.
        let _ = (&self.0.reader).read(&mut [0; 16]);
        std::mem::take(&mut self.0.woken.lock())
    }
}

impl Notifier {
    pub fn waker(&self, key: u64) -> Waker {
        let shared = self.0.clone();
        Arc::new(CallWaker { shared, key }).into()
    }
}

struct CallWaker {
    shared: Arc<Shared>,
    key: u64,
}

impl Wake for CallWaker {
    fn wake(self: Arc<Self>) {
        let mut woken = self.shared.woken.lock();
        woken.push(self.key);
        let first = woken.len() == 1;
        drop(woken);
        if first {
            // This fails only when the socket is full, and so readable already.
            let _ = (&self.shared.writer).write(&[0]);
        }
    }
}
