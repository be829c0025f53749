//! One import as its threads see it: whether to stop, and how far it has come.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};

pub(crate) type Callback = Arc<dyn Fn(Progress) + Send + Sync>;

/// How far a pull or an import has come. An image that is in the store already reports nothing.
///
/// ```
/// let store = cohab_images::Store::new("store").with_progress(|progress| {
///     eprintln!("{}: {} of {} bytes", progress.name, progress.done, progress.total);
/// });
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The reference or the path.
    pub name: Arc<str>,
    /// The bytes read so far.
    pub done: u64,
    /// The bytes to read. It grows when more work is found, as in a compressed archive.
    pub total: u64,
    /// Whether this is the last report, after success or failure.
    pub ended: bool,
}

pub(crate) struct Job {
    cancelled: CancellationToken,
    runtime: Handle,
    callback: Option<Callback>,
    progress: Mutex<Progress>,
}

impl Job {
    pub fn new(name: &str, cancelled: CancellationToken, callback: Option<Callback>) -> Self {
        let progress = Progress {
            name: name.into(),
            done: 0,
            total: 0,
            ended: false,
        };
        Self {
            cancelled,
            runtime: Handle::current(),
            callback,
            progress: Mutex::new(progress),
        }
    }

    /// Fails once the caller has stopped waiting.
    pub fn check(&self) -> Result<()> {
        match self.cancelled.is_cancelled() {
            true => Err(cancelled()),
            false => Ok(()),
        }
    }

    /// Blocks this thread until `future` ends or the caller stops waiting.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        self.check()?;
        let waiting = self.cancelled.run_until_cancelled(future);
        self.runtime.block_on(waiting).ok_or_else(cancelled)
    }

    /// Announces `bytes` more to read.
    pub fn expect(&self, bytes: u64) {
        self.report(|progress| progress.total = progress.total.saturating_add(bytes));
    }

    /// Wraps `reader`, so that it reports progress and fails once the job is cancelled.
    pub fn track<R: Read>(&self, reader: R) -> impl Read {
        Tracked { job: self, reader }
    }

    fn report(&self, change: impl FnOnce(&mut Progress)) {
        // The lock is held over the call, so that reports arrive in order.
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut progress);
        if let Some(callback) = &self.callback
            && progress.total > 0
        {
            callback(progress.clone());
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.report(|progress| progress.ended = true);
    }
}

fn cancelled() -> Error {
    Error::new(ErrorKind::Store, "the import was cancelled")
}

struct Tracked<'a, R> {
    job: &'a Job,
    reader: R,
}

impl<R: Read> Read for Tracked<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.job.check()?;
        let count = self.reader.read(buffer)?;
        let advance = |it: &mut Progress| it.done = it.total.min(it.done + count as u64);
        self.job.report(advance);
        Ok(count)
    }
}
