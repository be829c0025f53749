//! One guest's, or one owner's call's, use of a sandbox's files.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustix::io::Errno;
use tokio::sync::RwLockReadGuard;
use tokio_util::sync::CancellationToken;

use super::fault::{Fault, Outcome};
use super::ledger::{Ledger, Quota, Reservation};
use super::shared::{Files, off_thread};
use crate::error::{Error, Result};
use crate::events::{Record, Recorder};
use crate::limits::Limit;

/// A lease on the sandbox, which keeps it from closing.
pub(crate) type Hold = Arc<dyn Send + Sync>;

/// Open files and unfinished work each keep a clone, and so the lease (invariant 6).
#[derive(Clone)]
pub(crate) struct Borrow(Arc<Borrower>);

struct Borrower {
    files: Arc<Files>,
    recorder: Recorder,
    /// A bit for each [`Limit`] that was reported.
    reported: AtomicU32,
    _hold: Hold,
}

/// Leave to change files. A fork waits until none is held, and holds up the next.
pub(crate) struct Pass<'a>(#[expect(dead_code, reason = "a guard")] RwLockReadGuard<'a, ()>);

/// Whether other changes may go on beside a piece of blocking work.
#[derive(Clone, Copy)]
pub(super) enum Company {
    Shared,
    Alone,
}

impl Borrow {
    pub fn new(files: Arc<Files>, hold: Hold, recorder: Recorder) -> Self {
        Self(Arc::new(Borrower {
            files,
            recorder,
            reported: AtomicU32::new(0),
            _hold: hold,
        }))
    }

    pub fn files(&self) -> &Files {
        &self.0.files
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.0.files.ledger
    }

    pub(super) fn recorder(&self) -> &Recorder {
        &self.0.recorder
    }

    /// Hold the result across any call that changes files, but across no `await`.
    pub async fn pass(&self) -> Pass<'_> {
        match self.try_pass() {
            Some(pass) => pass,
            None => Pass(self.files().motion.read().await),
        }
    }

    pub fn try_pass(&self) -> Option<Pass<'_>> {
        self.files().motion.try_read().ok().map(Pass)
    }

    /// Runs long `work` off the async threads. It keeps the lease even if the future is dropped.
    pub(super) async fn blocking<T: Send + 'static>(
        &self,
        company: Company,
        work: impl FnOnce(&Self, &CancellationToken) -> T + Send + 'static,
    ) -> Result<T> {
        let motion = self.files().motion.clone();
        let guard: Box<dyn Send> = match company {
            Company::Shared => Box::new(motion.read_owned().await),
            Company::Alone => Box::new(motion.write_owned().await),
        };
        let borrow = self.clone();
        off_thread(move |cancel| {
            let _guard = guard;
            work(&borrow, cancel)
        })
        .await
    }

    /// [`Self::blocking`], for a guest.
    pub(super) async fn slowly(
        &self,
        company: Company,
        work: impl FnOnce(&Self, &CancellationToken) -> Outcome<()> + Send + 'static,
    ) -> Outcome<()> {
        let done = self.blocking(company, work).await;
        done.unwrap_or(Err(Errno::CANCELED.into()))
    }

    pub(super) fn reserve<'a>(&self, quota: &'a Quota, amount: u64) -> Outcome<Reservation<'a>> {
        let reserved = quota.reserve(amount);
        reserved.map_err(|error| self.refuse(Errno::NOSPC, error))
    }

    /// A directory may grow with any new name, and is paid for afterwards.
    pub(super) fn check_room_for_a_name(&self) -> Outcome<()> {
        let checked = self.ledger().bytes.check_not_overdrawn();
        checked.map_err(|error| self.refuse(Errno::NOSPC, error))
    }

    /// An error number cannot name a limit, so the first refusal under each also makes an event.
    pub fn refuse(&self, errno: Errno, error: Error) -> Fault {
        if let Error::Limit { limit, message } = &error {
            let bit = 1 << limit.map_or(31, |limit| limit as u32);
            if self.0.reported.fetch_or(bit, Relaxed) & bit == 0 {
                tracing::warn!("{message}");
                self.recorder().emit(|| Record::Limit {
                    limit: limit.map(Limit::name),
                    message: message.clone(),
                });
            }
        }
        let error = Box::new(error);
        Fault::Limit { errno, error }
    }
}
