//! The gate: one mutex under which each use of the network is checked, counted and recorded
//! (invariant 4).
//!
//! Every method here is synchronous and does no I/O, so the mutex cannot be held across a wait.
//! It is taken before the pool's lock and the event log's, and never after either.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::failure::Failure;
use super::policy::{Denial, Policy, Verdict};
use super::target::{Host, Origin, Scheme};
use crate::error::{Error, Result, excerpt};
use crate::events::{Record, Recorder};
use crate::limits::{Budget, Charge, Limit};
use crate::sync::Mutex;

/// How the guests of a restricted sandbox share its gate.
///
/// ```
/// use cohab::Gate;
///
/// assert_eq!("per-agent".parse::<Gate>()?, Gate::PerAgent);
/// assert_eq!(Gate::default().to_string(), "per-connection");
/// # Ok::<(), cohab::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// Each lookup, connection and request passes the gate alone, and agents run concurrently.
    #[default]
    PerConnection,
    /// In addition, top-level calls take turns, first come first served.
    PerAgent,
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::PerConnection => "per-connection",
            Self::PerAgent => "per-agent",
        })
    }
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "per-connection" => Ok(Self::PerConnection),
            "per-agent" => Ok(Self::PerAgent),
            _ => Err(Error::Invalid(format!(
                "there is no gate {:?}; there are per-connection and per-agent",
                excerpt(text)
            ))),
        }
    }
}

/// One of the sandbox's open connections, given back on drop.
pub(super) type Slot = Charge;

/// Closes a connection that no guest is using, if there is one.
pub(super) type MakeRoom<'a> = &'a dyn Fn() -> bool;

pub(super) struct Gatekeeper {
    policy: Arc<Policy>,
    /// None in an unrestricted sandbox, where no decision depends on an earlier one.
    gate: Option<Mutex<Resolved>>,
    connections: Budget,
    requests: AtomicU64,
    max_requests: u64,
}

/// What a guest wants, as events name it.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    by: &'a Recorder,
    action: &'static str,
    destination: &'a dyn fmt::Display,
    secret: Option<&'a str>,
}

pub(super) enum Refusal {
    Policy(Denial),
    Limit(Error),
}

impl From<Denial> for Refusal {
    fn from(denial: Denial) -> Self {
        Self::Policy(denial)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Limit(error)
    }
}

const OWNER: &str = "the sandbox";

impl Gatekeeper {
    pub fn new(policy: Arc<Policy>, max_connections: u64, max_requests: u64) -> Self {
        Self {
            gate: policy.is_restricted().then(Mutex::default),
            policy,
            connections: Budget::new(Limit::Connections, max_connections, OWNER.into(), None),
            requests: AtomicU64::new(0),
            max_requests,
        }
    }

    /// The same policy and limits, with nothing counted or resolved.
    pub fn fresh(&self) -> Self {
        Self::new(
            self.policy.clone(),
            self.connections.max(),
            self.max_requests,
        )
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn max_connections(&self) -> u64 {
        self.connections.max()
    }

    pub fn admit_lookup(&self, by: &Recorder, name: &str) -> Result<(), Failure> {
        self.pass(Attempt::new(by, "lookup", &name), |_| {
            self.policy.check_lookup(name)?;
            self.count_request()
        })
    }

    /// Filters a DNS answer to the addresses that a socket may use, and remembers them for `name`.
    pub fn admit_answer(
        &self,
        by: &Recorder,
        name: &str,
        answer: Vec<IpAddr>,
    ) -> Result<Vec<IpAddr>, Failure> {
        let mut resolved = self.gate.as_ref().map(Mutex::lock);
        // The lookup was recorded when it was admitted, so only a refusal is recorded here.
        let usable = keep(answer, |ip| self.policy.check_answer(name, ip, None, None))
            .map_err(|denial| Attempt::new(by, "lookup", &name).refuse(denial.into()))?;
        if let Some(resolved) = &mut resolved {
            resolved.remember(name, &usable);
        }
        Ok(usable)
    }

    /// If `may_be_guests`, a guest may be listening at `origin`, which needs no rule. If none turns
    /// out to be, `admit_dial` checks the policy.
    pub fn admit_request(
        &self,
        by: &Recorder,
        origin: &Origin,
        may_be_guests: bool,
    ) -> Result<(), Failure> {
        self.pass(Attempt::new(by, "request", origin), |_| {
            if !may_be_guests {
                self.policy.check_request(origin)?;
            }
            self.count_request()
        })
    }

    /// Admits a new connection for an admitted request. Gives the addresses that it may dial.
    pub fn admit_dial(
        &self,
        by: &Recorder,
        origin: &Origin,
        answer: Vec<IpAddr>,
        make_room: MakeRoom<'_>,
    ) -> Result<(Vec<IpAddr>, Slot), Failure> {
        self.pass(Attempt::new(by, "connect", origin), |resolved| {
            self.policy.check_request(origin)?;
            let usable = match &origin.host {
                Host::Name(name) => {
                    self.usable(resolved, name, answer, Some(origin.scheme), origin.port)?
                }
                Host::Address(_) => answer,
            };
            Ok((usable, self.take_slot(make_room)?))
        })
    }

    /// Admits an admitted request's connection to a guest's listener.
    pub fn admit_guest_dial(
        &self,
        by: &Recorder,
        origin: &Origin,
        make_room: MakeRoom<'_>,
    ) -> Result<Slot, Failure> {
        let attempt = Attempt::new(by, "loopback", origin);
        self.pass(attempt, |_| Ok(self.take_slot(make_room)?))
    }

    /// Admits a socket to a guest's listener.
    pub fn admit_guest_socket(
        &self,
        by: &Recorder,
        destination: &dyn fmt::Display,
        make_room: MakeRoom<'_>,
    ) -> Result<Slot, Failure> {
        self.pass(Attempt::new(by, "loopback", destination), |_| {
            let slot = self.take_slot(make_room)?;
            self.count_request().map(|()| slot)
        })
    }

    /// A listener on the private loopback needs no rule, so this only records it.
    pub fn admit_listener(&self, by: &Recorder, local: SocketAddr) -> Result<(), Failure> {
        self.pass(Attempt::new(by, "listen", &local), |_| Ok(()))
    }

    /// Admits the lookup for a socket that is asked for by name.
    pub fn admit_tunnel(&self, by: &Recorder, host: &Host, port: u16) -> Result<(), Failure> {
        let destination = format!("{host}:{port}");
        self.pass(Attempt::new(by, "lookup", &destination), |_| {
            self.policy.check_tunnel(host, port)?;
            self.count_request()
        })
    }

    /// Admits the connection of an admitted tunnel. Gives the addresses that it may dial.
    pub fn admit_tunnel_dial(
        &self,
        by: &Recorder,
        name: &str,
        port: u16,
        answer: Vec<IpAddr>,
        make_room: MakeRoom<'_>,
    ) -> Result<(Vec<IpAddr>, Slot), Failure> {
        let destination = format!("{name}:{port}");
        self.pass(Attempt::new(by, "connect", &destination), |resolved| {
            let usable = self.usable(resolved, name, answer, None, port)?;
            let slot = self.take_slot(make_room)?;
            self.count_request().map(|()| (usable, slot))
        })
    }

    /// The addresses of `name` that may be dialled, which are also remembered.
    fn usable(
        &self,
        resolved: Option<&mut Resolved>,
        name: &str,
        answer: Vec<IpAddr>,
        scheme: Option<Scheme>,
        port: u16,
    ) -> Result<Vec<IpAddr>, Denial> {
        let check = |ip| self.policy.check_answer(name, ip, scheme, Some(port));
        let usable = keep(answer, check)?;
        if let Some(resolved) = resolved {
            resolved.remember(name, &usable);
        }
        Ok(usable)
    }

    /// Admits a socket to `peer`, and fills the socket's `slot` if it has none yet.
    pub fn admit_socket(
        &self,
        by: &Recorder,
        action: &'static str,
        peer: SocketAddr,
        slot: &mut Option<Slot>,
        make_room: MakeRoom<'_>,
    ) -> Result<(), Failure> {
        self.pass(Attempt::new(by, action, &peer), |resolved| {
            let names = resolved.map(|resolved| resolved.names_of(peer.ip()));
            self.policy.check_socket(peer, &names.unwrap_or_default())?;
            let taken = slot.is_none().then(|| self.take_slot(make_room));
            let taken = taken.transpose()?;
            self.count_request()?;
            *slot = slot.take().or(taken);
            Ok(())
        })
    }

    fn pass<T>(
        &self,
        attempt: Attempt<'_>,
        step: impl FnOnce(Option<&mut Resolved>) -> Result<T, Refusal>,
    ) -> Result<T, Failure> {
        let mut gate = self.gate.as_ref().map(Mutex::lock);
        let admitted = step(gate.as_deref_mut()).map_err(|refusal| attempt.refuse(refusal))?;
        attempt.record(None);
        Ok(admitted)
    }

    fn count_request(&self) -> Result<(), Refusal> {
        let one_more = |count| (count < self.max_requests).then(|| count + 1);
        match self.requests.fetch_update(Relaxed, Relaxed, one_more) {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::over(Limit::Requests, self.max_requests, OWNER).into()),
        }
    }

    pub fn take_slot(&self, make_room: MakeRoom<'_>) -> Result<Slot> {
        loop {
            match self.connections.charge(1) {
                Err(_) if make_room() => {}
                charged => return charged,
            }
        }
    }
}

/// The addresses that pass `check`, or the first denial if none does.
fn keep(mut answer: Vec<IpAddr>, check: impl Fn(IpAddr) -> Verdict) -> Result<Vec<IpAddr>, Denial> {
    let mut first_denial = None;
    answer.retain(|ip| match check(*ip) {
        Ok(()) => true,
        Err(denial) => {
            first_denial.get_or_insert(denial);
            false
        }
    });
    match first_denial {
        Some(denial) if answer.is_empty() => Err(denial),
        _ => Ok(answer),
    }
}

impl<'a> Attempt<'a> {
    pub fn new(by: &'a Recorder, action: &'static str, destination: &'a dyn fmt::Display) -> Self {
        Self {
            by,
            action,
            destination,
            secret: None,
        }
    }

    /// An attempt to send the secret called `name`.
    pub fn secret(by: &'a Recorder, name: &'a str, origin: &'a Origin) -> Self {
        Self {
            secret: Some(name),
            ..Self::new(by, "secret", origin)
        }
    }

    pub fn record(self, denial: Option<Denial>) {
        self.by.emit(|| {
            let (reason, rule) = denial.map(|denial| (denial.reason, denial.rule)).unzip();
            Record::Network {
                action: self.action,
                destination: self.destination.to_string(),
                allowed: reason.is_none(),
                reason: reason.map(|reason| reason.to_string()),
                rule: rule.flatten(),
                secret: self.secret.map(str::to_owned),
            }
        });
    }

    pub fn refuse(self, refusal: Refusal) -> Failure {
        let (denial, failure) = match refusal {
            Refusal::Policy(denial) => (denial.clone(), Failure::Denied(denial)),
            Refusal::Limit(error) => (Denial::outright(error.to_string()), error.into()),
        };
        self.record(Some(denial));
        failure
    }
}

/// The names that this sandbox resolved, by address. A wildcard rule allows unlimited names, so
/// only two generations are kept.
#[derive(Default)]
struct Resolved {
    newer: HashMap<IpAddr, BTreeSet<String>>,
    older: HashMap<IpAddr, BTreeSet<String>>,
    pairs_in_newer: usize,
}

impl Resolved {
    const GENERATION: usize = 4096;

    fn remember(&mut self, name: &str, addresses: &[IpAddr]) {
        if self.pairs_in_newer >= Self::GENERATION {
            self.older = std::mem::take(&mut self.newer);
            self.pairs_in_newer = 0;
        }
        for address in addresses {
            let names = self.newer.entry(*address).or_default();
            self.pairs_in_newer += usize::from(names.insert(name.to_owned()));
        }
    }

    fn names_of(&self, address: IpAddr) -> Vec<&str> {
        let address = address.to_canonical();
        let sets = [self.newer.get(&address), self.older.get(&address)];
        sets.into_iter()
            .flatten()
            .flatten()
            .map(String::as_str)
            .collect()
    }
}
