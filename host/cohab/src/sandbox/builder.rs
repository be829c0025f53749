//! Describes a sandbox before it exists.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;

use super::owner::Sandbox;
use super::spec::{MountSpec, NetworkSpec, SandboxSpec, SecretSpec};
use crate::env::{Env, check_variables};
use crate::error::{Error, Result, excerpt};
use crate::files::{Files, Layout, Mount, Workspace};
use crate::limits::Limits;
use crate::native::Image;
use crate::network::{Gate, Network, NetworkSettings, Upstream};
use crate::state::{HostState, Resources, SandboxState, Settings};
use crate::wasm::ProgramSource;

/// Finds the image that a value names. That may take a build, which makes sandboxes of its own.
#[async_trait]
pub(crate) trait ResolveImage: Send + Sync {
    /// `network` is what such a build may reach.
    async fn resolve(&self, value: &str, network: &NetworkSpec) -> Result<Image>;
}

/// The settings of a [`Sandbox`], from [`Host::sandbox`](crate::Host::sandbox). Mistakes in them are
/// reported by [`create`](Self::create). Clone it to make many alike.
///
/// ```
/// # #[tokio::main] async fn main() -> cohab::Result<()> {
/// let host = cohab::Host::builder().pool(false).build()?;
/// let sandbox = host.sandbox().env("LANG", "C").allow("example.com").create().await?;
/// assert_eq!(sandbox.policy().allow(), ["example.com"]);
/// sandbox.close().await
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct SandboxBuilder {
    host: Arc<HostState>,
    images: Arc<dyn ResolveImage>,
    spec: SandboxSpec,
    /// Kept outside `spec` because these may be compiled already, which a spec cannot express.
    programs: BTreeMap<String, ProgramSource>,
}

impl SandboxBuilder {
    pub(crate) fn new(host: Arc<HostState>, images: Arc<dyn ResolveImage>) -> Self {
        Self {
            host,
            images,
            spec: SandboxSpec::default(),
            programs: BTreeMap::new(),
        }
    }

    /// Replaces every setting so far with those of `spec`. Later calls add to them.
    pub fn spec(mut self, spec: SandboxSpec) -> Self {
        self.spec = spec;
        self.programs.clear();
        self
    }

    /// Starts from an image, whose native programs the sandbox can then run: `host`, a directory or
    /// an archive, a registry's reference, or the digest of a stored image. A directory with a
    /// Dockerfile is built first, under this sandbox's network policy.
    pub fn image(mut self, image: impl Into<String>) -> Self {
        self.spec.image = Some(image.into());
        self
    }

    /// Sets a variable that every guest gets.
    pub fn env(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.spec.env.push((key.into(), value.into()));
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.spec.limits = limits.into();
        self
    }

    /// Lets guests launch a program as `name`, in place of any bundled one of that name.
    pub fn program(mut self, name: impl Into<String>, source: impl Into<ProgramSource>) -> Self {
        self.programs.insert(name.into(), source.into());
        self
    }

    /// Starts the workspace as a copy of `dir`. The last of this and [`dir`](Self::dir) counts.
    pub fn files(mut self, dir: impl Into<PathBuf>) -> Self {
        (self.spec.files, self.spec.dir) = (Some(dir.into()), None);
        self
    }

    /// Makes `dir` itself the workspace. It is never deleted, and cannot be reset.
    pub fn dir(mut self, dir: impl Into<PathBuf>) -> Self {
        (self.spec.files, self.spec.dir) = (None, Some(dir.into()));
        self
    }

    /// Shows the directory `host` at the absolute path `guest`.
    pub fn mount(mut self, host: impl Into<PathBuf>, guest: impl Into<String>) -> Self {
        self.spec.mounts.push(MountSpec::new(host, guest));
        self
    }

    /// Like [`mount`](Self::mount), but nothing in the sandbox can change it.
    pub fn mount_read_only(mut self, host: impl Into<PathBuf>, guest: impl Into<String>) -> Self {
        let mount = MountSpec::new(host, guest).read_only(true);
        self.spec.mounts.push(mount);
        self
    }

    /// Lets guests reach what `rule` matches: `[scheme://]host[:port]`, an address, a range or `*`.
    pub fn allow(mut self, rule: impl Into<String>) -> Self {
        self.spec.network.allow.push(rule.into());
        self
    }

    /// Keeps guests from what `rule` matches, whatever is allowed.
    pub fn block(mut self, rule: impl Into<String>) -> Self {
        self.spec.network.block.push(rule.into());
        self
    }

    /// Chooses how guests share restricted network access.
    pub fn gate(mut self, gate: Gate) -> Self {
        self.spec.network.gate = gate;
        self
    }

    /// Trusts the certificates in a PEM file, beside the system's.
    pub fn ca_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.spec.network.ca.push(file.into());
        self
    }

    /// Reaches destinations through an HTTP proxy: `http://[USER:PASSWORD@]HOST[:PORT]`, or `env`
    /// for the host's `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. Rules still name destinations.
    pub fn proxy(mut self, proxy: impl Into<String>) -> Self {
        self.spec.network.proxy = Some(proxy.into());
        self
    }

    /// Sets whether events also hold arguments, messages and conversations with models.
    pub fn log_content(mut self, enabled: bool) -> Self {
        self.spec.log_content = enabled;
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
        let mut secret = SecretSpec::new(name, rules);
        secret.set_value(value);
        self.spec.secrets.push(secret);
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
        let spec = self.spec;
        let (limits, layout) = (spec.effective_limits(), layout(&spec)?);
        let network = Network::new(&network_settings(&spec)?, &limits)?;
        let env = Env::from_iter(spec.env);
        check_variables(&env)?;
        let named = spec.programs.into_iter();
        let mut sources: BTreeMap<_, _> = named.map(|(name, text)| (name, text.into())).collect();
        sources.extend(self.programs);
        let mut programs = BTreeMap::new();
        for (name, source) in sources {
            if name.is_empty() || name.contains('/') {
                return Err(Error::Invalid(format!(
                    "a program cannot be called {name:?}"
                )));
            }
            let program = self
                .host
                .wasm
                .program(&self.host.fetch(source).await?)
                .await?
                .renamed(&name);
            programs.insert(name, program);
        }
        let image = match &spec.image {
            Some(image) => Some(self.images.resolve(image, &spec.network).await?),
            None => None,
        };
        let defaults = Limits::default();
        if image.is_none() && (limits.cpus, limits.processes) != (defaults.cpus, defaults.processes)
        {
            let message =
                "the `cpus` and `processes` limits are for native processes, so they need an image";
            return Err(Error::Invalid(message.into()));
        }
        let settings = Arc::new(Settings {
            env,
            limits,
            gate: spec.network.gate,
            logs_content: spec.log_content,
            programs,
            image,
        });
        let shared = SandboxState::new_shared(&self.host, &settings, &network);
        let image = settings.image.as_ref();
        let resources =
            Resources::create(&layout, image, settings.program_names(), &network, &shared).await?;
        if let Some(cache) = &self.host.wasm.compiler.cache {
            check_out_of_reach(
                &resources.files,
                "code cache",
                cache.dir(),
                "COHAB_CACHE_DIR",
            )?;
        }
        let is_in_place = spec.dir.is_some() || !spec.mounts.is_empty();
        if is_in_place {
            let is_writable = |dir: &Path| resources.files.guests_can_write(dir);
            (self.host.wasm.compiler).distrust_precompiled_if(is_writable);
        }
        // Check even without an image: this sandbox's guests could change the images of later ones.
        if is_in_place
            && let Ok(store) = self.host.images.store()
            && (image.is_some() || store.path().exists())
        {
            check_out_of_reach(&resources.files, "image store", store.path(), "COHAB_STORE")?;
        }
        let state = SandboxState::open(self.host, settings, network, shared, resources);
        Ok(Sandbox::new(state, layout))
    }
}

/// Fails if guests can write to `dir`, whose contents are run as native code.
fn check_out_of_reach(files: &Files, what: &str, dir: &Path, variable: &str) -> Result<()> {
    if !files.guests_can_write(dir) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "guests could write to the {what} {}; give them a narrower directory, or move it with \
         {variable}",
        dir.display()
    )))
}

fn layout(spec: &SandboxSpec) -> Result<Layout> {
    let workspace = match (spec.files.clone(), spec.dir.clone()) {
        (None, None) => Workspace::Empty,
        (Some(files), None) => Workspace::CopyOf(files),
        (None, Some(dir)) => Workspace::InPlace(dir),
        (Some(_), Some(_)) => {
            let message = "give `files` (copied) or `dir` (used in place), not both";
            return Err(Error::Invalid(message.into()));
        }
    };
    let mounts = spec.mounts.iter().map(|mount| Mount {
        host: mount.host.clone(),
        guest: mount.guest.clone(),
        read_only: mount.read_only,
    });
    let mounts = mounts.collect();
    Ok(Layout { workspace, mounts })
}

fn network_settings(spec: &SandboxSpec) -> Result<NetworkSettings> {
    let mut settings = NetworkSettings::default();
    settings.allow.clone_from(&spec.network.allow);
    settings.block.clone_from(&spec.network.block);
    settings.ca_files.clone_from(&spec.network.ca);
    settings.upstream = Upstream::new(spec.network.proxy.as_deref())?;
    for SecretSpec { name, rules, value } in &spec.secrets {
        let unset = || Error::Invalid(format!("the secret {:?} has no value", excerpt(name)));
        let value = value.clone().ok_or_else(unset)?;
        settings.add_secret(name.clone(), value, rules.clone());
    }
    Ok(settings)
}

impl fmt::Debug for SandboxBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Hide the variables and the proxy's URL, since either may contain a key or a password.
        let mut spec = self.spec.clone();
        spec.network.proxy = None;
        spec.env.clear();
        f.debug_struct("SandboxBuilder")
            .field("spec", &spec)
            .finish_non_exhaustive()
    }
}
