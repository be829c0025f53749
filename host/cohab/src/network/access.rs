//! One guest's way onto its sandbox's network, and name lookup.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::failure::Failure;
use super::gate::{Attempt, Slot};
use super::policy::Denial;
use super::secret::Grant;
use super::state::Network;
use super::target::{Host, LOCALHOST};
use crate::events::Recorder;
use crate::limits::{Allowance, Charge};

/// For each of a lookup, connecting and the TLS handshake.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// The addresses kept of one answer.
const MAX_ANSWER: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(super) network: Arc<Network>,
    pub(super) recorder: Recorder,
    pub(super) grants: Arc<[Grant]>,
    allowance: Allowance,
}

/// A handle and its buffers, charged to a guest until dropped.
pub(crate) struct Reservation {
    _handle: Charge,
    _memory: Charge,
}

impl Access {
    pub fn new(
        network: Arc<Network>,
        recorder: Recorder,
        allowance: Allowance,
        grants: Vec<Grant>,
    ) -> Self {
        Self {
            network,
            recorder,
            grants: grants.into(),
            allowance,
        }
    }

    pub fn allowance(&self) -> &Allowance {
        &self.allowance
    }

    pub fn reserve(&self, bytes: usize) -> Result<Reservation, Failure> {
        Ok(Reservation {
            _handle: self.allowance.handles.charge(1)?,
            _memory: self.allowance.memory.charge(bytes as u64)?,
        })
    }

    /// Admits a lookup now. The future resolves the name to the addresses that it may lead to.
    pub fn look_up(
        &self,
        name: &str,
    ) -> Result<impl Future<Output = Result<Vec<IpAddr>, Failure>> + use<>, Failure> {
        let host = Host::parse(name).map_err(|_| Failure::BadDestination)?;
        if let Host::Name(name) = &host {
            self.network.gate.admit_lookup(&self.recorder, name)?;
        }
        let access = self.clone();
        Ok(async move {
            let answer = access.resolve(&host, CONNECT_TIMEOUT).await?;
            match &host {
                Host::Name(name) => {
                    access
                        .network
                        .gate
                        .admit_answer(&access.recorder, name, answer)
                }
                Host::Address(_) => Ok(answer),
            }
        })
    }

    /// Records that the guest tried to take the local address `local`, as a server would.
    pub fn refuse_to_listen(&self, local: &dyn fmt::Display) -> Failure {
        let denial = Denial::outright("guests cannot listen");
        Attempt::new(&self.recorder, "listen", local).refuse(denial.into())
    }

    /// At least one address. Only for a host that the gate has admitted.
    pub(super) async fn resolve(
        &self,
        host: &Host,
        timeout: Duration,
    ) -> Result<Vec<IpAddr>, Failure> {
        let name = match host {
            Host::Address(address) => return Ok(vec![*address]),
            // A name server has no say in what a `localhost` rule reaches.
            Host::Name(name) if name == LOCALHOST => {
                return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
            }
            Host::Name(name) => name,
        };
        let answer = tokio::time::timeout(timeout, self.network.wire.resolve(name)).await;
        let answer = answer.map_err(|_| Failure::LookupTimedOut)?;
        let answer = answer.map_err(Failure::Unresolved)?;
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
        let Network { gate, pool, .. } = &*self.network;
        gate.admit_socket(&self.recorder, action, peer, slot, &|| pool.close_oldest())
    }
}
