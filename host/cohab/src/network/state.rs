//! One sandbox's network: what it was given, and what its guests share.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::dialer::{Dialer, System};
use super::forward::Forward;
use super::gate::Gatekeeper;
use super::http::pool::Pool;
use super::loopback::{PrivateLoopback, Sockets};
use super::policy::Policy;
use super::port_table::PortTable;
use super::rule::Rule;
use super::secret::{Grant, Redacted, Secret, SecretSetting};
use super::target::Host;
use super::trust::Trust;
use super::upstream::Upstream;
use crate::error::{Error, Result, excerpt};
use crate::limits::Limits;

/// The owner's settings, not yet checked.
#[derive(Clone, Debug, Default)]
pub(crate) struct NetworkSettings {
    pub allow: Vec<String>,
    pub block: Vec<String>,
    pub ca_files: Vec<PathBuf>,
    pub upstream: Upstream,
    secrets: Vec<SecretSetting>,
}

impl NetworkSettings {
    pub fn add_secret(&mut self, name: String, value: String, rules: Vec<String>) {
        let value = Redacted(value);
        self.secrets.push(SecretSetting { name, value, rules });
    }
}

pub(crate) struct Network {
    pub(super) gate: Gatekeeper,
    pub(super) pool: Arc<Pool>,
    pub(super) trust: Trust,
    pub(super) upstream: Upstream,
    pub(super) dialer: Box<dyn Dialer>,
    /// The jail's loopback. Without a jail, none until a guest binds a port or the owner forwards
    /// one.
    pub(super) loopback: Mutex<Option<Arc<PrivateLoopback>>>,
    /// Dropping it closes the forwarded ports of a sandbox that has no jail.
    forwards: Mutex<Option<DropGuard>>,
    secrets: Vec<Arc<Secret>>,
}

impl Network {
    pub fn new(settings: &NetworkSettings, limits: &Limits) -> Result<Arc<Self>> {
        Self::with_dialer(settings, limits, Box::new(System::default()))
    }

    pub(super) fn with_dialer(
        settings: &NetworkSettings,
        limits: &Limits,
        dialer: Box<dyn Dialer>,
    ) -> Result<Arc<Self>> {
        let policy = Policy::new(&settings.allow, &settings.block)?;
        Ok(Arc::new(Self {
            secrets: Secret::from_settings(&settings.secrets, &policy)?,
            upstream: settings.upstream.clone(),
            trust: Trust::read(&settings.ca_files)?,
            gate: Gatekeeper::new(Arc::new(policy), limits.connections, limits.requests),
            pool: Arc::default(),
            loopback: Mutex::default(),
            forwards: Mutex::default(),
            dialer,
        }))
    }

    /// The same settings, with nothing counted, resolved or connected.
    pub fn fork(&self) -> Arc<Self> {
        Arc::new(Self {
            gate: self.gate.fresh(),
            pool: Arc::default(),
            loopback: Mutex::default(),
            forwards: Mutex::default(),
            upstream: self.upstream.clone(),
            trust: self.trust.fork(),
            dialer: self.dialer.fork(),
            secrets: self.secrets.clone(),
        })
    }

    pub fn policy(&self) -> &Policy {
        self.gate.policy()
    }

    /// The loopback ports that a rule or a secret names, and so keeps for the host's services.
    pub(super) fn reserved_ports(&self) -> BTreeSet<u16> {
        let of_secrets = self.secrets.iter().flat_map(|secret| &secret.rules);
        let rules = self.policy().allow.iter().chain(of_secrets);
        rules.filter_map(Rule::loopback_port).collect()
    }

    /// The sandbox's own loopback, if a guest could be listening at `host` and `port`.
    pub(super) fn private_loopback(&self, host: &Host, port: u16) -> Option<Arc<PrivateLoopback>> {
        // Servers print `0.0.0.0` as their address, and clients then use it.
        let is_local =
            host.is_loopback() || matches!(host, Host::Address(ip) if ip.is_unspecified());
        let loopback = is_local.then(|| self.loopback.lock().clone())??;
        (!loopback.reserved.contains(&port)).then_some(loopback)
    }

    /// The sandbox's own loopback, which this makes if there is none.
    pub(super) fn start_loopback(&self) -> Arc<PrivateLoopback> {
        let new = || PrivateLoopback {
            sockets: Sockets::Table(PortTable::new()),
            reserved: self.reserved_ports(),
        };
        let mut loopback = self.loopback.lock();
        loopback.get_or_insert_with(|| Arc::new(new())).clone()
    }

    /// Forwards a port of a sandbox that has no jail.
    pub async fn forward(&self, port: u16) -> Result<Forward> {
        let stop = (self.forwards.lock())
            .get_or_insert_with(|| CancellationToken::new().drop_guard())
            .token()
            .child_token();
        Forward::start(&self.start_loopback(), port, stop).await
    }

    /// Closes the forwarded ports, and forgets a loopback that nothing uses.
    pub fn reset(&self) {
        *self.forwards.lock() = None;
        (self.loopback.lock()).take_if(|loopback| Arc::strong_count(loopback) == 1);
    }

    /// The right to use the secret `name`, under a new placeholder.
    pub fn grant(&self, name: &str) -> Result<Grant> {
        let secret = self.secrets.iter().find(|secret| secret.name == name);
        let missing = || Error::NotFound(format!("the sandbox has no secret {:?}", excerpt(name)));
        Grant::new(secret.ok_or_else(missing)?.clone())
    }

    /// Closes the forwarded ports and the idle connections. The others end with their guests.
    pub fn close(&self) {
        self.reset();
        self.pool.close();
    }
}

impl std::fmt::Debug for Network {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Network")
            .field("policy", self.policy())
            .finish_non_exhaustive()
    }
}
