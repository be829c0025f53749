//! One guest's access to its sandbox's network, and name lookup.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;

use super::activity::Activity;
use super::failure::Failure;
use super::gate::{Attempt, Slot};
use super::policy::Denial;
use super::reservation::Reservation;
use super::secret::Grant;
use super::state::Network;
use super::target::Host;
use crate::events::Recorder;
use crate::limits::Allowance;

/// For each of a lookup, connecting and the TLS handshake.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The most addresses kept from one DNS answer.
const MAX_ANSWER: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(super) network: Arc<Network>,
    pub(super) recorder: Recorder,
    pub(super) grants: Arc<Mutex<Vec<Grant>>>,
    pub(super) activity: Activity,
    allowance: Allowance,
}

impl Access {
    pub fn new(
        network: Arc<Network>,
        recorder: Recorder,
        allowance: Allowance,
        grants: Vec<Grant>,
        activity: Activity,
    ) -> Self {
        Self {
            network,
            recorder,
            grants: Arc::new(Mutex::new(grants)),
            activity,
            allowance,
        }
    }

    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Failure> {
        Ok(Reservation::new(&self.allowance, bytes)?)
    }

    /// Admits a lookup now. The future gives the addresses that the name may lead to.
    ///
    /// The lookup runs as a task, so that it finishes and frees its place even if the guest never
    /// polls it.
    pub fn look_up(
        &self,
        name: &str,
    ) -> Result<impl Future<Output = Result<Vec<IpAddr>, Failure>> + use<>, Failure> {
        let host = Host::parse(name).map_err(|_| Failure::BadDestination)?;
        // A private loopback's name needs no rule. Servers look it up before they bind, when no
        // such loopback exists yet, so a name that the policy denies counts as private too.
        let is_private = host.is_loopback()
            && (self.network.loopback.lock().is_some()
                || self
                    .network
                    .policy()
                    .check_lookup(&host.to_string())
                    .is_err());
        if let (Host::Name(name), false) = (&host, is_private) {
            let _step = self.activity.step()?;
            self.network.gate.admit_lookup(&self.recorder, name)?;
        }
        let access = self.clone();
        let task = self.activity.spawn(async move {
            let answer = access.resolve(&host, CONNECT_TIMEOUT).await?;
            match &host {
                Host::Name(name) if !is_private => {
                    let gate = &access.network.gate;
                    gate.admit_answer(&access.recorder, name, answer)
                }
                _ => Ok(answer),
            }
        });
        Ok(async { task.await? })
    }

    /// Records that the guest tried to take the local address `local`, as a server would.
    pub(super) fn refuse_to_listen(&self, local: &dyn fmt::Display, why: &'static str) -> Failure {
        let denial = Denial::outright(why);
        match self.activity.step() {
            Ok(_step) => Attempt::new(&self.recorder, "listen", local).refuse(denial.into()),
            Err(suspended) => suspended,
        }
    }

    /// Resolves `host` to at least one address. Call it only for a host that the gate has admitted.
    pub(super) async fn resolve(
        &self,
        host: &Host,
        timeout: Duration,
    ) -> Result<Vec<IpAddr>, Failure> {
        let name = match host {
            Host::Address(address) => return Ok(vec![*address]),
            _ if host.is_loopback() => return Ok(host.loopback_addresses()),
            Host::Name(name) => name,
        };
        let answer = self.network.dialer.resolve(name);
        let answer = self.activity.timeout(timeout, answer).await;
        let answer = answer.unwrap_or(Err(Failure::LookupTimedOut))?;
        if answer.is_empty() {
            return Err(Failure::Unresolved(io::ErrorKind::NotFound.into()));
        }
        Ok(answer
            .iter()
            .take(MAX_ANSWER)
            .map(IpAddr::to_canonical)
            .collect())
    }

    pub(super) fn admit_socket(
        &self,
        action: &'static str,
        peer: SocketAddr,
        slot: &mut Option<Slot>,
    ) -> Result<(), Failure> {
        let _step = self.activity.step()?;
        let Network { gate, pool, .. } = &*self.network;
        gate.admit_socket(&self.recorder, action, peer, slot, &|| pool.close_oldest())
    }
}
