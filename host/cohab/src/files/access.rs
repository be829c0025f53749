//! Access to a sandbox's files for one guest or one call by the owner, and permits to change them.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustix::fs::Mode;
use rustix::io::Errno;
use tokio::sync::RwLockReadGuard;
use tokio_util::sync::CancellationToken;

use super::error::{FileError, FileResult};
use super::ledger::{Ledger, Quota, Reservation};
use super::shared::{Files, off_thread};
use crate::error::Error;
use crate::events::{Record, Recorder};
use crate::limits::Limit;

/// A lease on the sandbox, which keeps it from closing.
pub(crate) type Hold = Arc<dyn Send + Sync>;

/// Open files and unfinished changes each keep a clone, and so the lease (invariant 6). Once the
/// lease is dropped, nothing more is logged under this recorder's name.
#[derive(Clone)]
pub(crate) struct FileAccess(Arc<Inner>);

struct Inner {
    files: Arc<Files>,
    recorder: Recorder,
    /// A bit for each [`Limit`] that was reported.
    reported: AtomicU32,
    umask: AtomicU32,
    _hold: Hold,
}

/// Every call that changes files takes one of these. Any number can exist at once.
///
/// It is not `Send`, so no task can keep it across an `await` and hold up a fork.
pub(crate) struct WritePermit<'a> {
    access: &'a FileAccess,
    /// None on a blocking thread, whose closure owns the guard.
    _guard: Option<RwLockReadGuard<'a, ()>>,
    _not_send: PhantomData<*const ()>,
}

/// A permit that excludes all others, so the files cannot change while it is held.
pub(super) struct ExclusivePermit<'a>(WritePermit<'a>);

impl FileAccess {
    pub fn new(files: Arc<Files>, hold: Hold, recorder: Recorder) -> Self {
        Self(Arc::new(Inner {
            umask: AtomicU32::new(files.first_umask()),
            files,
            recorder,
            reported: AtomicU32::new(0),
            _hold: hold,
        }))
    }

    pub fn files(&self) -> &Files {
        &self.0.files
    }

    pub fn umask(&self) -> u32 {
        self.0.umask.load(Relaxed)
    }

    pub fn set_umask(&self, mask: u32) {
        self.0.umask.store(mask & 0o777, Relaxed);
    }

    /// `mode` less the umask.
    pub(super) fn masked(&self, mode: Mode) -> Mode {
        mode - Mode::from_raw_mode(self.umask() as _)
    }

    pub(super) fn ledger(&self) -> &Ledger {
        &self.0.files.ledger
    }

    pub(super) fn recorder(&self) -> &Recorder {
        &self.0.recorder
    }

    /// Waits while there is an [`ExclusivePermit`].
    pub async fn permit(&self) -> WritePermit<'_> {
        let guard = match self.files().permits.try_read() {
            Ok(guard) => guard,
            Err(_) => self.files().permits.read().await,
        };
        self.permit_from(Some(guard))
    }

    pub fn try_permit(&self) -> Option<WritePermit<'_>> {
        let guard = self.files().permits.try_read().ok()?;
        Some(self.permit_from(Some(guard)))
    }

    fn permit_from<'a>(&'a self, guard: Option<RwLockReadGuard<'a, ()>>) -> WritePermit<'a> {
        WritePermit {
            access: self,
            _guard: guard,
            _not_send: PhantomData,
        }
    }

    /// Runs a long change off the async threads. It keeps the lease even if the future is dropped.
    pub(super) async fn change_off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&WritePermit<'_>) -> T + Send + 'static,
    ) -> Result<T, Errno> {
        let guard = self.files().permits.clone().read_owned().await;
        let access = self.clone();
        off_thread(move |_| {
            let _guard = guard;
            work(&access.permit_from(None))
        })
        .await
    }

    /// Like [`Self::change_off_thread`], with every other change held back. Dropping the future
    /// cancels the token.
    pub(super) async fn exclusively<T: Send + 'static>(
        &self,
        work: impl FnOnce(&ExclusivePermit<'_>, &CancellationToken) -> T + Send + 'static,
    ) -> Result<T, Errno> {
        let guard = self.files().permits.clone().write_owned().await;
        let access = self.clone();
        off_thread(move |cancel| {
            let _guard = guard;
            work(&ExclusivePermit(access.permit_from(None)), cancel)
        })
        .await
    }

    pub(super) fn reserve<'a>(&self, quota: &'a Quota, amount: u64) -> FileResult<Reservation<'a>> {
        if let Some(recount) = self.files().recount() {
            recount.before_growth(amount, self.ledger());
        }
        let reserved = self.rechecking(|| quota.reserve(amount));
        reserved.map_err(|error| self.refuse(Errno::NOSPC, error))
    }

    /// Fails if the disk limit is already exceeded. A new name may grow its directory, and that
    /// growth is counted only afterwards.
    pub(super) fn check_room_for_a_name(&self) -> FileResult<()> {
        let checked = self.rechecking(|| self.ledger().bytes.check_not_exceeded());
        checked.map_err(|error| self.refuse(Errno::NOSPC, error))
    }

    /// Runs `check`, and if it fails, recounts and runs it again: native processes may have freed
    /// space that the ledger does not know of.
    fn rechecking<T>(&self, check: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
        check().or_else(|refusal| {
            self.files().recount().ok_or(refusal)?.run(self.ledger());
            check()
        })
    }

    /// An errno cannot say which limit was hit, so the first refusal for each limit also logs an
    /// event.
    pub fn refuse(&self, errno: Errno, error: Error) -> FileError {
        if let Error::Limit { limit, message } = &error {
            let bit = 1 << limit.map_or(31, |limit| limit as u32);
            if self.0.reported.fetch_or(bit, Relaxed) & bit == 0 {
                // No warning for a bound of the host, which ends the guest with this message as its
                // error.
                if limit.is_some() {
                    tracing::warn!("{message}");
                }
                self.recorder().emit(|| Record::Limit {
                    limit: limit.map(Limit::name),
                    message: message.clone(),
                });
            }
        }
        let error = Box::new(error);
        FileError::Limit { errno, error }
    }
}

impl Deref for WritePermit<'_> {
    type Target = FileAccess;

    fn deref(&self) -> &FileAccess {
        self.access
    }
}

impl<'a> Deref for ExclusivePermit<'a> {
    type Target = WritePermit<'a>;

    fn deref(&self) -> &WritePermit<'a> {
        &self.0
    }
}
