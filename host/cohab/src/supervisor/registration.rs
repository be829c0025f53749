//! A guest's place in its sandbox, from admission to its end. Ownership fixes the order of teardown.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::guest::{Guest, Hold};
use super::lifecycle::Lease;
use super::turn::TurnShare;
use crate::error::Result;
use crate::events::{Record, logged_arguments};
use crate::limits::Charge;

/// The guest's task, its open files and its children each hold this. When the last lets go, it
/// logs the exit, frees the guest's place, and wakes everyone who waits for the guest.
struct Registration {
    guest: Arc<Guest>,
    launch_logged: OnceLock<()>,
    resources: Mutex<Option<Resources>>,
    /// Dropped last, so a guest always ends before its launcher.
    _parent: Option<Hold>,
}

/// What a guest holds until it ends. The fields are in the order that they must be released.
struct Resources {
    _place: Charge,
    turn: Option<TurnShare>,
    _lease: Lease,
    work: Option<TaskTrackerToken>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let guest = &self.guest;
        let recorded = guest.exit_status().cloned();
        let status = recorded.unwrap_or_else(|| guest.stop(guest.gone().into()));
        if self.launch_logged.get().is_some() {
            guest.log.emit(|| status.record());
        }
        guest.leave_parent();
        // Release these first, so that anyone who learns of the guest's end finds the sandbox free.
        *self.resources.get_mut() = None;
        guest.ended.set(status).ok();
    }
}

/// A guest that has its place and has yet to run. Dropping it leaves no trace.
pub(crate) struct Admitted {
    registration: Arc<Registration>,
    /// The arguments to record in the `launch` event.
    args: Option<Vec<String>>,
}

impl Admitted {
    pub(super) fn new(guest: Arc<Guest>, place: Charge, lease: Lease) -> Result<Self> {
        let resources = Resources {
            _place: place,
            turn: None,
            _lease: lease,
            work: (!guest.is_background).then(|| guest.shared.work.token()),
        };
        let registration = Arc::new(Registration {
            _parent: guest.join_parent()?,
            launch_logged: OnceLock::new(),
            resources: Mutex::new(Some(resources)),
            guest,
        });
        let hold = Arc::downgrade(&registration);
        registration.guest.hold.set(hold).ok();
        Ok(Self {
            registration,
            args: None,
        })
    }

    pub fn log_arguments(&mut self, args: &[String]) {
        self.args = Some(logged_arguments(args));
    }

    pub fn guest(&self) -> &Arc<Guest> {
        &self.registration.guest
    }

    /// Delays the guest's end until the result is dropped.
    pub fn hold(&self) -> Hold {
        self.registration.clone()
    }

    /// Logs the launch, after which the exit is logged too.
    pub(super) fn run<R>(self, program: &str, runner: R) -> Running<R> {
        let guest = &self.registration.guest;
        guest.log.emit(|| Record::Launch {
            program: program.into(),
            role: guest.role,
            parent: guest.parent.as_ref().map(|parent| parent.name.clone()),
            args: self.args,
        });
        self.registration.launch_logged.set(()).ok();
        Running {
            runner,
            registration: self.registration,
        }
    }
}

/// A guest with whatever runs it. However its task ends, the guest's subtree is stopped first,
/// then the runner is dropped, and then the registration.
pub(super) struct Running<R> {
    pub runner: R,
    registration: Arc<Registration>,
}

impl<R> Running<R> {
    pub fn guest(&self) -> &Arc<Guest> {
        &self.registration.guest
    }

    /// Keeps the turn from passing on until the guest and all that it launched have ended.
    pub fn keep(&self, turn: Option<TurnShare>) {
        if let Some(resources) = &mut *self.registration.resources.lock() {
            resources.turn = turn;
        }
    }

    /// Gives back the turn, and stops counting as work under way, as an idle agent does.
    pub fn become_idle(&self) {
        let mut resources = self.registration.resources.lock();
        let taken = resources.as_mut().map(|r| (r.turn.take(), r.work.take()));
        drop(resources);
        drop(taken);
    }
}

impl<R> Drop for Running<R> {
    fn drop(&mut self) {
        let guest = self.guest();
        if guest.exit_status().is_none() {
            guest.stop(guest.gone().into());
        }
    }
}
