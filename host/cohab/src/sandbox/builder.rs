//! Describes a sandbox before it exists.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::owner::Sandbox;
use crate::env::{Env, check_variables};
use crate::error::{Error, Result};
use crate::files::{Files, Layout, Mount, Workspace};
use crate::limits::Limits;
use crate::network::{Gate, Network, NetworkSettings};
use crate::state::{HostState, SandboxState, Settings};
use crate::wasm::ProgramSource;

/// The settings of a [`Sandbox`], from [`Host::sandbox`](crate::Host::sandbox). Mistakes in them are
/// reported by [`create`](Self::create). Clone it to make many alike.
#[derive(Clone)]
#[must_use]
pub struct SandboxBuilder {
    host: Arc<HostState>,
    env: Env,
    limits: Limits,
    programs: BTreeMap<String, ProgramSource>,
    layout: Layout,
    network: NetworkSettings,
    gate: Gate,
}

impl SandboxBuilder {
    pub(crate) fn new(host: Arc<HostState>) -> Self {
        Self {
            host,
            env: Env::new(),
            limits: Limits::default(),
            programs: BTreeMap::new(),
            layout: Layout::default(),
            network: NetworkSettings::default(),
            gate: Gate::default(),
        }
    }

    /// Sets a variable that every guest gets.
    pub fn env(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(key.into(), value.into());
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Lets guests launch a program as `name`, in place of any bundled one of that name.
    pub fn program(mut self, name: impl Into<String>, source: impl Into<ProgramSource>) -> Self {
        self.programs.insert(name.into(), source.into());
        self
    }

    /// Starts the workspace as a copy of `dir`. The last of this and [`dir`](Self::dir) counts.
    pub fn files(mut self, dir: impl Into<PathBuf>) -> Self {
        self.layout.workspace = Workspace::CopyOf(dir.into());
        self
    }

    /// Makes `dir` itself the workspace. It is never deleted, and cannot be reset.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.layout.workspace = Workspace::InPlace(dir.into());
        self
    }

    /// Shows the directory `host` at the absolute path `guest`.
    pub fn mount(self, host: impl Into<PathBuf>, guest: impl Into<String>) -> Self {
        self.with_mount(host.into(), guest.into(), false)
    }

    /// Like [`mount`](Self::mount), but nothing in the sandbox can change it.
    pub fn mount_read_only(self, host: impl Into<PathBuf>, guest: impl Into<String>) -> Self {
        self.with_mount(host.into(), guest.into(), true)
    }

    fn with_mount(mut self, host: PathBuf, guest: String, read_only: bool) -> Self {
        self.layout.mounts.push(Mount {
            host,
            guest,
            read_only,
        });
        self
    }

    /// Lets guests reach what `rule` matches: `[scheme://]host[:port]`, an address, a range or `*`.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.network.allow.push(rule.into());
        self
    }

    /// Keeps guests from what `rule` matches, whatever is allowed.
    pub fn block(mut self, rule: impl Into<String>) -> Self {
        self.network.block.push(rule.into());
        self
    }

    /// Chooses how guests share restricted network access.
    pub fn gate(mut self, gate: Gate) -> Self {
        self.gate = gate;
        self
    }

    /// Trusts the certificates in a PEM file, beside the system's.
    pub fn ca_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.network.ca_files.push(file.into());
        self
    }

    /// Defines a secret that may be sent to what `rules` match. A guest that is given it with
    /// [`Launch::secret`](crate::Launch::secret) sees only a placeholder.
    pub fn secret(
        mut self,
        name: impl Into<String>,
        value: impl Into<String>,
        rules: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let rules = rules.into_iter().map(Into::into).collect();
        self.network.add_secret(name.into(), value.into(), rules);
        self
    }

    /// Reads the registered programs, then makes the sandbox.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a malformed setting, [`Error::NotFound`] for a missing program,
    /// [`Error::Io`] for a directory that cannot be opened or copied, and [`Error::Denied`] for one
    /// that is reached through a link where guests can write.
    ///
    /// # Cancel safety
    /// Dropping the future leaves nothing behind.
    pub async fn create(self) -> Result<Sandbox> {
        check_variables(&self.env)?;
        let network = Network::new(&self.network, &self.limits)?;
        let mut programs = BTreeMap::new();
        for (name, source) in self.programs {
            if name.is_empty() || name.contains('/') {
                return Err(Error::Invalid(format!(
                    "a program cannot be called {name:?}"
                )));
            }
            let program = self.host.wasm.program(&source).await?.renamed(&name);
            programs.insert(name, program);
        }
        let files = Files::create(&self.layout, &self.limits).await?;
        if let Some(cache) = &self.host.wasm.compiler.cache
            && files.guests_can_write(cache.dir())
        {
            return Err(Error::Invalid(format!(
                "guests could write to the code cache {}; give them a narrower directory, or move \
                 the cache with COHAB_CACHE_DIR",
                cache.dir().display()
            )));
        }
        let settings = Arc::new(Settings {
            env: self.env,
            limits: self.limits,
            gate: self.gate,
            programs,
        });
        let state = SandboxState::open(self.host, settings, network, files);
        Ok(Sandbox::new(state, self.layout))
    }
}

impl fmt::Debug for SandboxBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SandboxBuilder")
            .field("layout", &self.layout)
            .field("network", &self.network)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
