//! One sandbox's network: what it was given, and what its guests share.

use std::path::PathBuf;
use std::sync::Arc;

use super::dialer::{Dialer, System};
use super::gate::Gatekeeper;
use super::http::pool::Pool;
use super::policy::Policy;
use super::secret::{Grant, Redacted, Secret, SecretSetting};
use super::trust::Trust;
use crate::error::{Error, Result, excerpt};
use crate::limits::Limits;

/// The owner's settings, not yet checked.
#[derive(Clone, Debug, Default)]
pub(crate) struct NetworkSettings {
    pub allow: Vec<String>,
    pub block: Vec<String>,
    pub ca_files: Vec<PathBuf>,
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
    pub(super) dialer: Box<dyn Dialer>,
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
            trust: Trust::read(&settings.ca_files)?,
            gate: Gatekeeper::new(Arc::new(policy), limits.connections, limits.requests),
            pool: Arc::default(),
            dialer,
        }))
    }

    /// The same settings, with nothing counted, resolved or connected.
    pub fn fork(&self) -> Arc<Self> {
        Arc::new(Self {
            gate: self.gate.fresh(),
            pool: Arc::default(),
            trust: self.trust.fork(),
            dialer: self.dialer.fork(),
            secrets: self.secrets.clone(),
        })
    }

    pub fn policy(&self) -> &Policy {
        self.gate.policy()
    }

    /// The right to use the secret `name`, under a new placeholder.
    pub fn grant(&self, name: &str) -> Result<Grant> {
        let secret = self.secrets.iter().find(|secret| secret.name == name);
        let missing = || Error::NotFound(format!("the sandbox has no secret {:?}", excerpt(name)));
        Grant::new(secret.ok_or_else(missing)?.clone())
    }

    /// Closes the idle connections. The others end with their guests.
    pub fn close(&self) {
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
