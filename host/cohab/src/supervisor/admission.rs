//! Lets guests and file operations into a sandbox, and keeps them out once it is closing.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::guest::{Guest, Hold};
use super::lifecycle::{Entry, Lease, Lifecycle, Refusal};
use super::mailbox::AgentDirectory;
use super::registration::Admitted;
use super::shared::Shared;
use crate::error::{Error, Result, excerpt};
use crate::events::Role;
use crate::limits::Limit;

const MAX_NAME: usize = 128;

/// Supervises the guests of one sandbox, and lends them its resource `R`.
pub(crate) struct Supervisor<R> {
    pub shared: Arc<Shared>,
    pub published: Arc<AgentDirectory>,
    lifecycle: Arc<Lifecycle<R, User>>,
    plain_names: Mutex<HashSet<Arc<str>>>,
    guests_named: AtomicU64,
}

/// The holder of a lease.
#[derive(Clone)]
enum User {
    Guest(Arc<Guest>),
    FileOperation(&'static str),
}

/// What a new guest is to be called.
pub(crate) enum Naming<'a> {
    /// The owner chose this name. It is used as it is the first time, and numbered after that.
    Chosen(&'a str),
    Numbered(&'a str),
}

impl<R: Clone + Send + 'static> Supervisor<R> {
    /// `dispose` gets the resource once the sandbox is closing and its last user has left.
    pub fn new(shared: Arc<Shared>, resource: R, dispose: impl FnOnce(R) + Send + 'static) -> Self {
        Self {
            shared,
            published: Arc::default(),
            lifecycle: Lifecycle::new(resource, dispose),
            plain_names: Mutex::default(),
            guests_named: AtomicU64::new(0),
        }
    }

    /// Takes a place and a lease for a new guest, or fails at once.
    pub fn admit(
        &self,
        naming: Naming<'_>,
        role: Role,
        parent: Option<Arc<Guest>>,
        timeout: Duration,
        is_background: bool,
    ) -> Result<(Admitted, R)> {
        let name = self.name(naming)?;
        let guest = Guest::new(&self.shared, name, role, parent, timeout, is_background);
        let max_depth = self.shared.limits.depth;
        if guest.depth > max_depth {
            return Err(Error::over(Limit::Depth, max_depth, &guest.name));
        }
        let (lease, resource) = self.lease(User::Guest(guest.clone()), guest.parent.is_some())?;
        let place = self.shared.guests.charge(1)?;
        Ok((Admitted::new(guest, place, lease)?, resource))
    }

    /// A lease for one file operation by the owner, or by host code that works for `caller`.
    pub fn admit_operation(&self, what: &'static str, caller: Option<&Guest>) -> Result<(Hold, R)> {
        let (lease, resource) = self.lease(User::FileOperation(what), caller.is_some())?;
        let caller = caller.and_then(Guest::hold);
        let hold = Arc::new((lease, self.shared.work.token(), caller));
        Ok((hold, resource))
    }

    fn lease(&self, user: User, nested: bool) -> Result<(Lease, R)> {
        let entry = if nested {
            Entry::Nested
        } else {
            Entry::Newcomer
        };
        let admitted = self.lifecycle.admit(user, entry);
        admitted.ok_or_else(|| self.closed_error())
    }

    /// A name that no other guest has had.
    fn name(&self, naming: Naming<'_>) -> Result<Arc<str>> {
        let (Naming::Chosen(stem) | Naming::Numbered(stem)) = naming;
        check_name(stem)?;
        let may_be_plain = matches!(naming, Naming::Chosen(_)) && !stem.contains('#');
        if may_be_plain && self.plain_names.lock().insert(stem.into()) {
            return Ok(stem.into());
        }
        Ok(format!("{stem}#{}", self.guests_named.fetch_add(1, Relaxed) + 1).into())
    }

    pub fn check_open(&self) -> Result<()> {
        let is_open = self.lifecycle.is_open();
        is_open.then_some(()).ok_or_else(|| self.closed_error())
    }

    /// The resource, without a lease on it.
    pub fn peek(&self) -> Option<R> {
        self.lifecycle.peek()
    }

    /// The names of the guests that have not ended, oldest first.
    pub fn live_guests(&self) -> Vec<String> {
        let mut users = self.lifecycle.users();
        users.retain(|user| matches!(user, User::Guest(guest) if guest.exit_status().is_none()));
        names(users)
    }

    /// Refuses newcomers from now on, and names those that remain.
    pub fn drain(&self) -> Vec<String> {
        names(self.lifecycle.drain())
    }

    pub fn try_drain(&self) -> Result<()> {
        let drained = self.lifecycle.try_drain();
        drained.map_err(|users| self.explain(Refusal::InUse(users)))
    }

    /// Drains, and stops every guest in one step.
    pub fn stop_all(&self) {
        let users = self.lifecycle.drain();
        let stopping = self.shared.stop_lock.lock();
        // Newest first, so that a child's status blames the shutdown and not its launcher's end.
        for user in users.iter().rev() {
            if let User::Guest(guest) = user {
                guest.dismiss_under("because the sandbox shut down", &stopping);
            }
        }
    }

    pub fn check_unused(&self) -> Result<()> {
        let unused = self.lifecycle.check_replaceable();
        unused.map_err(|refusal| self.explain(refusal))
    }

    /// Swaps the resource if nobody is using it, and returns the old one.
    pub fn replace(&self, fresh: R) -> Result<R> {
        let replaced = self.lifecycle.replace(fresh);
        replaced.map_err(|refusal| self.explain(refusal))
    }

    fn explain(&self, refusal: Refusal<User>) -> Error {
        match refusal {
            Refusal::Closed => self.closed_error(),
            Refusal::InUse(users) => Error::Busy {
                users: names(users),
            },
        }
    }

    fn closed_error(&self) -> Error {
        Error::Closed(format!("sandbox {} is closed", self.shared.id))
    }
}

fn names(users: Vec<User>) -> Vec<String> {
    let name = |user| match user {
        User::Guest(guest) => guest.name.to_string(),
        User::FileOperation(what) => format!("a file operation ({what})"),
    };
    users.into_iter().map(name).collect()
}

fn check_name(name: &str) -> Result<()> {
    if (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    let shown = excerpt(name);
    Err(Error::Invalid(format!(
        "a guest's name has 1 to {MAX_NAME} bytes and no control characters, unlike {shown:?}"
    )))
}
