//! One sandbox's jail, with the proxy that is its only way out.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cohab_jail::{Command, DEFAULT_PATH, Jail, JailSpec, Mount, PROGRAMS_DIR, Paused};

use super::call::{ASK, CallServer};
use super::failure::{from_spawn, from_start};
use super::image::Image;
use super::process::NativeProcess;
use super::stdio::Plan;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::events::Role;
use crate::files::{DEFAULT_UMASK, Files, ImageStorage};
use crate::launch::{LaunchRequest, Launcher};
use crate::network::{Authority, Forward, Network, Proxy, ProxySettings, is_proxy_variable};
use crate::supervisor::{Admitted, ProcessRunner, Shared};

/// Where cohab's own files appear in the jail.
const OWN_FILES: &str = "/.cohab";
/// Set to 1 by an owner who accepts that commands can read each other's variables on an old kernel.
const ALLOW_NO_LANDLOCK: &str = "COHAB_ALLOW_NO_LANDLOCK";

pub(crate) struct Executor {
    /// Dropped before the jail, whose sockets it holds.
    proxy: Proxy,
    jail: Arc<Jail>,
    image: Image,
    /// The names of the sandbox's registered programs.
    registered: Arc<[String]>,
}

impl Executor {
    /// Mounts `storage` over the image, and returns the files that result. `is_fresh` is false if
    /// the storage has been used with this image before, as a fork's has.
    pub async fn start(
        image: Image,
        registered: Arc<[String]>,
        storage: ImageStorage,
        is_fresh: bool,
        network: &Arc<Network>,
        shared: &Shared,
    ) -> Result<(Self, Arc<Files>)> {
        let (authority, own_files) = Authority::generate(network, Path::new(OWN_FILES)).await?;
        let mut spec = JailSpec::new(image.root(), storage.upper(), storage.work());
        spec.files = own_files;
        spec.directories.push(image.working_dir().into());
        spec.programs = registered
            .iter()
            .filter(|name| *name != ASK)
            .cloned()
            .collect();
        spec.programs.push(ASK.into());
        spec.require_landlock = std::env::var_os(ALLOW_NO_LANDLOCK).is_none_or(|set| set != "1");
        spec.user = image.user().map(Into::into);
        spec.limits.memory = Some(shared.limits.total_memory);
        spec.limits.processes = Some(shared.limits.processes.try_into().unwrap_or(u32::MAX));
        spec.limits.cpus = Some(shared.limits.cpus.try_into().unwrap_or(u32::MAX));
        spec.limits.disk = Some(shared.limits.disk);
        // When cohab runs as root, the store's files already have the right owners on disk.
        if is_fresh && !rustix::process::geteuid().is_root() {
            spec.owners = image.owners()?;
        }
        spec.mounts
            .extend(storage.binds()?.into_iter().map(|bind| Mount {
                directory: bind.directory,
                path: bind.path.as_str().into(),
                read_only: bind.read_only,
            }));
        let hostname = spec.hostname.clone();
        let jail = Arc::new(Jail::start(spec).await.map_err(from_start)?);

        let root = jail.root().try_clone_to_owned();
        let root = root.map_err(|cause| Error::io("cannot open the jail's files", cause))?;
        let owner = jail.file_owner();
        let files = storage.attach(root, move || owner.enter()).await?;
        let settings = ProxySettings {
            network: network.clone(),
            loopback: jail.clone(),
            allowance: shared.owner.clone(),
            log: shared.log.clone(),
            takes_turns: shared.takes_turns(),
            authority,
            hostname,
        };
        let proxy = Proxy::start(settings).await?;
        Ok((
            Self {
                proxy,
                jail,
                image,
                registered,
            },
            files,
        ))
    }

    pub fn jail(&self) -> &Jail {
        &self.jail
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    pub fn registered(&self) -> &Arc<[String]> {
        &self.registered
    }

    /// The image's variables, with a `PATH` that also finds `ask` and the registered programs.
    fn default_env(&self) -> Env {
        let mut env = self.image.env();
        let path = env
            .entry("PATH".into())
            .or_insert_with(|| DEFAULT_PATH.into());
        // A registered program comes before the image's, and a bundled one after.
        *path = match self.registered.is_empty() {
            true => format!("{path}:{PROGRAMS_DIR}"),
            false => format!("{PROGRAMS_DIR}:{path}"),
        };
        env
    }

    /// Gives a component the directory that a native process would start in. A process also gets
    /// the image's variables, unless its parent is a process and so has chosen them.
    pub fn apply_defaults(&self, request: &mut LaunchRequest, role: Role) {
        let directory = self.image.working_dir().to_string_lossy();
        let directory = request.cwd.get_or_insert_with(|| directory.into());
        let parent = request.parent.as_ref().map(|parent| parent.role);
        if role == Role::Process && parent != Some(Role::Process) {
            let mut env = self.default_env();
            // Drop the image's proxy variables, or a native child would inherit them in place of
            // the sandbox proxy's.
            env.retain(|name, _| !is_proxy_variable(name));
            env.insert("PWD".into(), directory.clone());
            env.extend(std::mem::take(&mut request.env));
            request.env = env;
        }
    }

    /// Whether `program` is a path in the sandbox, or a name on the `PATH` of this launch.
    pub async fn has_program(&self, program: &str, request: &LaunchRequest) -> Result<bool> {
        let image_env = self.image.env();
        let path = request.env.get("PATH").or(image_env.get("PATH"));
        let directories = path.map_or(DEFAULT_PATH, String::as_str).split(':');
        // Skip the jail's stubs for components, which are launched directly instead.
        let path = Vec::from_iter(directories.filter(|dir| *dir != PROGRAMS_DIR)).join(":");
        let found = self
            .jail
            .find_program(program, path, self.directory(request));
        let failed = |cause| Error::Infrastructure(format!("cannot search the image: {cause}"));
        found.await.map_err(failed)
    }

    /// Prepares a process. It does not start until it is run.
    pub fn process(
        &self,
        admitted: &Admitted,
        program: &str,
        request: LaunchRequest,
        launcher: Arc<dyn Launcher>,
    ) -> Result<impl ProcessRunner + use<>> {
        let guest = admitted.guest();
        let ancestors = std::iter::successors(guest.parent.as_deref(), |g| g.parent.as_deref());
        let inherited = || {
            ancestors
                .filter_map(|guest| guest.user.get())
                .next()
                .cloned()
        };
        let user = request.user.clone().or_else(inherited);
        user.iter()
            .for_each(|user| drop(guest.user.set(user.clone())));
        let home = self
            .jail
            .user(user.as_deref())
            .map_err(|error| from_spawn(guest, error))?
            .home;
        let weak = Arc::downgrade(guest);
        let on_fault = move |error: Error| drop(weak.upgrade().map(|g| g.stop(error.into())));
        let (log, allowance) = (guest.log.clone(), guest.allowance.clone());
        let client = (self.proxy).register(log, allowance, request.grants.clone(), on_fault)?;

        let mut command = Command::new(program);
        command.directory = self.directory(&request);
        let mut env = self.default_env();
        if request.terminal.is_some() {
            env.entry("TERM".into()).or_insert_with(|| "xterm".into());
        }
        env.entry("HOME".into())
            .or_insert_with(|| home.to_string_lossy().into());
        env.extend(client.variables());
        env.extend(request.env);
        command.env = env.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        command.args = request.args.into_iter().map(Into::into).collect();
        command.label = guest.name.to_string();
        command.user = user;
        command.umask = Some(request.umask.unwrap_or(DEFAULT_UMASK));
        command.memory = Some(guest.shared.limits.memory);
        // The jail enforces the timeout too, so that a stalled host cannot let the command overrun.
        command.timeout = Some(guest.timeout);
        let planned = Plan::new(request.streams, request.terminal);
        let (plan, stdio) = planned.map_err(|cause| Error::io("cannot make a pipe", cause))?;
        command.stdio = stdio;
        let calls = CallServer {
            guest: guest.clone(),
            registered: self.registered.clone(),
            grants: request.grants,
            proxy_variables: client.variables(),
            launcher,
        };
        let jail = self.jail.clone();
        Ok(NativeProcess::new(
            admitted,
            jail,
            (command, plan),
            client,
            calls,
        ))
    }

    fn directory(&self, request: &LaunchRequest) -> PathBuf {
        let chosen = request.cwd.as_ref().map(|dir| dir.as_str().into());
        chosen.unwrap_or_else(|| self.image.working_dir().into())
    }

    /// Lets the sandbox's wasm guests reach this jail's loopback.
    pub fn activate(&self) {
        self.proxy.share_loopback();
    }

    pub async fn forward(&self, port: u16) -> Result<Forward> {
        self.proxy.forward(port).await
    }

    /// Pauses every native process until the result is dropped.
    pub async fn pause(&self) -> Result<Paused> {
        let failed = |cause| Error::Infrastructure(format!("cannot pause the jail: {cause}"));
        self.jail.pause().await.map_err(failed)
    }

    /// Kills the jobs that commands left behind, and waits until they are gone.
    pub async fn shut_down(&self) {
        self.jail.shutdown().await;
    }

    /// Like [`Self::shut_down`], without the wait.
    pub fn start_shutdown(&self) {
        self.jail.start_shutdown();
    }
}
