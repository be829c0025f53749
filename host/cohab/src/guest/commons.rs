//! The physical sandbox: all that its guests and views share.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::task::TaskTracker;

use super::caller::Caller;
use super::lifecycle::{Entry, Lease, Lifecycle, Refusal};
use super::mailbox::Mailbox;
use super::node::Node;
use super::platform::Platform;
use super::program::Program;
use super::turn::{Call, Turn, Turns};
use super::waits::Waits;
use crate::error::{Error, Result, excerpt};
use crate::events::{EventLog, Recorder};
use crate::files::{Borrow, Files};
use crate::limits::{Allowance, Budget, Limit, Limits};
use crate::network::{Gate, Network};
use crate::wasi::invocation::Env;

/// What a sandbox and its forks have in common.
pub(crate) struct Settings {
    pub env: Env,
    pub limits: Limits,
    pub gate: Gate,
    pub programs: BTreeMap<String, Program>,
}

pub(crate) struct Commons {
    pub id: Arc<str>,
    pub platform: Arc<Platform>,
    pub settings: Arc<Settings>,
    pub network: Arc<Network>,
    pub events: EventLog,
    /// The log, under the owner's name.
    pub log: Recorder,
    /// Counts the processes, starts, messages and file operations under way.
    pub work: TaskTracker,
    /// What the owner's messages and pipes are charged to.
    pub owner: Allowance,
    pub(super) guests: Budget,
    pub(super) waits: Waits,
    pub(super) published: Mutex<BTreeMap<String, Arc<Mailbox>>>,
    lifecycle: Arc<Lifecycle<Arc<Files>, User>>,
    closed: Arc<SetOnce<Result<()>>>,
    turns: Option<Turns>,
    plain_names: Mutex<HashSet<Arc<str>>>,
    guests_named: AtomicU64,
    messages_sent: AtomicU64,
}

/// Whoever holds a lease.
#[derive(Clone)]
pub(super) enum User {
    Guest(Arc<Node>),
    FileOperation(&'static str),
}

pub(super) type FilesLease = Lease<Arc<Files>, User>;

/// How a call comes by its turn.
pub(super) enum Standing {
    /// The sandbox has no turns.
    Free,
    TopLevel(Call),
    Nested(Arc<Turn>),
}

impl Commons {
    pub fn open(
        platform: Arc<Platform>,
        settings: Arc<Settings>,
        network: Arc<Network>,
        files: Arc<Files>,
    ) -> Arc<Self> {
        let id = platform.new_sandbox_id();
        let events = EventLog::new(id.clone());
        let closed = Arc::<SetOnce<_>>::default();
        let teardown = Teardown {
            files: None,
            network: network.clone(),
            events: events.clone(),
            closed: closed.clone(),
        };
        let (limits, us) = (&settings.limits, Arc::<str>::from("the sandbox"));
        let takes_turns = settings.gate == Gate::PerAgent && network.policy().is_restricted();
        let work = TaskTracker::new();
        // Waiting on a closed tracker means waiting for it to be empty.
        work.close();
        Arc::new(Self {
            owner: Allowance {
                memory: Budget::new(Limit::TotalMemory, limits.total_memory, us.clone(), None),
                handles: platform.handles_for_a_sandbox(),
            },
            guests: Budget::new(Limit::Guests, limits.guests, us, Some(&platform.guests)),
            log: events.recorder(None),
            lifecycle: Lifecycle::new(files, |files| teardown.run(files)),
            turns: takes_turns.then(Turns::default),
            waits: Waits::default(),
            published: Mutex::default(),
            plain_names: Mutex::default(),
            guests_named: AtomicU64::new(0),
            messages_sent: AtomicU64::new(0),
            id,
            platform,
            settings,
            network,
            events,
            work,
            closed,
        })
    }

    pub(super) fn allowance(&self, guest: &Arc<str>) -> Allowance {
        let (limits, shared) = (&self.settings.limits, &self.owner);
        let budget = |limit, max, parent| Budget::new(limit, max, guest.clone(), Some(parent));
        Allowance {
            memory: budget(Limit::Memory, limits.memory, &shared.memory),
            handles: budget(Limit::Handles, limits.handles, &shared.handles),
        }
    }

    /// A name that no other guest has had. The first to ask for a `plain` name gets it unnumbered.
    pub(super) fn name_guest(&self, stem: &str, plain: bool) -> Arc<str> {
        if plain && !stem.contains('#') && self.plain_names.lock().insert(stem.into()) {
            return stem.into();
        }
        format!("{stem}#{}", self.guests_named.fetch_add(1, Relaxed) + 1).into()
    }

    pub(super) fn number_message(&self) -> u64 {
        self.messages_sent.fetch_add(1, Relaxed) + 1
    }

    pub(super) fn admit(&self, user: User, nested: bool) -> Result<(FilesLease, Arc<Files>)> {
        let entry = if nested {
            Entry::Nested
        } else {
            Entry::Newcomer
        };
        self.lifecycle
            .admit(user, entry)
            .ok_or_else(|| self.closed_error())
    }

    /// A lease for one file operation by the owner, or by host code that works for a guest.
    pub fn borrow_files(self: &Arc<Self>, what: &'static str) -> Result<Borrow> {
        let caller = Caller::within(self);
        let (lease, files) = self.admit(User::FileOperation(what), caller.is_some())?;
        let log = caller.as_ref().map_or(&self.log, |caller| &caller.log);
        Ok(Borrow::new(
            files,
            Arc::new((lease, self.work.token())),
            log.clone(),
        ))
    }

    /// Joins the caller's turn if it is on one, and otherwise waits for a turn for `guest`.
    pub(super) async fn standing(
        &self,
        caller: Option<&Arc<Node>>,
        guest: &Arc<str>,
        patience: Duration,
    ) -> Result<Standing> {
        let Some(turns) = &self.turns else {
            return Ok(Standing::Free);
        };
        Ok(match caller.and_then(|caller| caller.turn()) {
            Some(turn) => Standing::Nested(turn),
            None => Standing::TopLevel(Box::pin(turns.take(guest, patience, &self.log)).await?),
        })
    }

    pub fn check_open(&self) -> Result<()> {
        self.lifecycle
            .is_open()
            .then_some(())
            .ok_or_else(|| self.closed_error())
    }

    /// Lets a closed sandbox say so before any other complaint about a launch.
    pub(super) fn check_admits(&self, nested: bool) -> Result<()> {
        if nested { Ok(()) } else { self.check_open() }
    }

    pub fn files(&self) -> Option<Arc<Files>> {
        self.lifecycle.peek()
    }

    /// Refuses newcomers from now on, and names those that remain.
    pub fn drain(&self) -> Vec<String> {
        names(self.lifecycle.drain())
    }

    pub fn try_drain(&self) -> Result<()> {
        self.lifecycle
            .try_drain()
            .map_err(|users| self.explain(Refusal::InUse(users)))
    }

    /// Drains, and stops every guest.
    pub fn evict(&self) {
        for user in self.lifecycle.drain() {
            if let User::Guest(guest) = user {
                guest.dismiss("because the sandbox shut down");
            }
        }
    }

    pub async fn closed(&self) -> Result<()> {
        self.closed.wait().await.clone()
    }

    pub fn check_unused(&self) -> Result<()> {
        self.lifecycle
            .check_replaceable()
            .map_err(|refusal| self.explain(refusal))
    }

    /// Returns the old files.
    pub fn replace_files(&self, fresh: Arc<Files>) -> Result<Arc<Files>> {
        self.lifecycle
            .replace(fresh)
            .map_err(|refusal| self.explain(refusal))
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
        Error::Closed(format!("sandbox {} is closed", self.id))
    }
}

impl Standing {
    /// Counts as a call under way, for as long as the result lives.
    pub fn into_call(self) -> Option<Call> {
        match self {
            Self::Free => None,
            Self::TopLevel(call) => Some(call),
            Self::Nested(turn) => Some(turn.call()),
        }
    }
}

fn names(users: Vec<User>) -> Vec<String> {
    let name = |user| match user {
        User::Guest(guest) => guest.name.to_string(),
        User::FileOperation(what) => format!("a file operation ({what})"),
    };
    users.into_iter().map(name).collect()
}

/// Refuses variables that a guest would see as something else.
pub(crate) fn check_variables(env: &Env) -> Result<()> {
    let is_malformed = |(key, value): &(&String, &String)| {
        key.is_empty() || key.contains(['=', '\0']) || value.contains('\0')
    };
    env.iter().find(is_malformed).map_or(Ok(()), |(key, _)| {
        let key = excerpt(key);
        Err(Error::Invalid(format!(
            "the variable {key:?} needs a name without `=`, and no NUL in its name or value"
        )))
    })
}

/// Finishes closing when dropped, so that it does even if the runtime never runs its task.
struct Teardown {
    files: Option<Arc<Files>>,
    network: Arc<Network>,
    events: EventLog,
    closed: Arc<SetOnce<Result<()>>>,
}

impl Teardown {
    fn run(mut self, files: Arc<Files>) {
        let blocks = files.needs_disposal();
        self.files = Some(files);
        if blocks && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || drop(self));
        }
    }
}

impl Drop for Teardown {
    fn drop(&mut self) {
        self.network.close();
        let disposed = self.files.take().map_or(Ok(()), |files| files.dispose());
        self.events.end();
        self.closed.set(disposed).ok();
    }
}
