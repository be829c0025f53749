//! A guest's description of another to start, and what the new one inherits (invariant 1).

use std::sync::Arc;
use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream};

use super::generated::cohab::sandbox::guests;
use super::resources::{Draft, GuestResult, HeldShell, Peer};
use super::shell::start_shell;
use crate::env::Env;
use crate::error::{Error, excerpt};
use crate::events::Role;
use crate::files::GuestPath;
use crate::launch::{LaunchRequest, weight};
use crate::network::Grant;
use crate::streams::{Null, Sink, Source, StreamEnd, Streams};
use crate::supervisor::ProcessHandle;
use crate::wasm::state::GuestState;

/// The longest path on Linux. It also bounds how much of a name an error can quote.
const MAX_NAME: usize = 4096;
/// Roughly the host memory behind one stream.
const DESCRIPTOR_BYTES: u64 = 512;

impl GuestState {
    /// Charges the guest for the memory of `texts`, and returns the draft to add them to.
    fn edit(&mut self, draft: &Resource<Draft>, texts: &[&str]) -> Result<&mut Draft> {
        let draft = self.table.get_mut(draft)?;
        draft
            .memory
            .grow(texts.iter().map(|text| weight(text)).sum())?;
        Ok(draft)
    }

    fn streams_of(&mut self, draft: &Resource<Draft>) -> Result<&mut Streams> {
        let draft = self.table.get_mut(draft)?;
        draft.has_streams = true;
        Ok(&mut draft.streams)
    }

    fn take_source(&mut self, handle: Resource<DynInputStream>) -> Result<Arc<dyn Source>> {
        let source = self.stdio.share_source(&mut self.table, &handle)?;
        self.discard(handle).map(|()| source)
    }

    fn take_sink(&mut self, handle: Resource<DynOutputStream>) -> Result<Arc<dyn Sink>> {
        let sink = self
            .stdio
            .share_sink(&mut self.table, &handle, &self.guest.allowance.memory)?;
        self.discard(handle).map(|()| sink)
    }

    fn request(&self, mut draft: Draft, role: Role) -> Result<LaunchRequest, Error> {
        let grants = draft.secrets.iter().map(|name| self.grant(name));
        let grants = grants.collect::<Result<Vec<_>, _>>()?;
        let mut env = match role {
            _ if !draft.inherits_env => Env::new(),
            Role::Process => self.env_less_secrets(),
            Role::Agent => self.launcher.shared_env().clone(),
        };
        let placeholder = |grant: &Grant| (grant.name().into(), grant.placeholder().into());
        env.extend(grants.iter().map(placeholder));
        env.extend(draft.env);

        let our_dir = self.invocation.cwd.as_deref();
        let chosen_dir = draft.cwd.map(|path| choose_dir(our_dir, &path));
        let chosen_dir = chosen_dir.transpose()?;
        env.extend(chosen_dir.clone().map(|dir| ("PWD".into(), dir)));
        let inherited_dir = our_dir.filter(|_| role == Role::Process);
        if role == Role::Process {
            for (number, end) in &self.stdio.streams.others {
                (draft.streams.others.entry(*number)).or_insert_with(|| end.clone());
            }
        }
        if draft.merges_stderr {
            draft.streams.stderr = draft.streams.stdout.clone();
        }
        Ok(LaunchRequest {
            name: draft.name,
            is_named_by_owner: false,
            parent: Some(self.guest.clone()),
            args: draft.args,
            cwd: chosen_dir.or(inherited_dir.map(Into::into)),
            umask: Some(self.files.access.umask()),
            user: None,
            terminal: None,
            is_background: false,
            timeout: draft.timeout,
            streams: draft.streams,
            env,
            grants,
        })
    }

    fn grant(&self, name: &str) -> Result<Grant, Error> {
        let grant = self.grants.iter().find(|grant| grant.name() == name);
        let guest = &self.guest.name;
        grant
            .cloned()
            .ok_or_else(|| Error::Denied(format!("{guest} has no secret {name:?}")))
    }

    fn env_less_secrets(&self) -> Env {
        let mut env = self.invocation.env.clone();
        env.retain(|_, value| self.grants.iter().all(|grant| grant.placeholder() != value));
        env
    }
}

/// Resolves a new guest's directory. Its length is capped, as every descendant inherits a copy.
fn choose_dir(from: Option<&str>, path: &str) -> Result<String, Error> {
    let from = GuestPath::ROOT.resolve(from.unwrap_or_default());
    let resolved = (path.len() < MAX_NAME).then(|| String::from(from.resolve(path)));
    resolved.filter(|dir| dir.len() < MAX_NAME).ok_or_else(|| {
        Error::Invalid(format!(
            "the path of a guest's directory has under {MAX_NAME} bytes, unlike {:?}",
            excerpt(path)
        ))
    })
}

fn clip(mut name: String) -> String {
    name.truncate(name.floor_char_boundary(MAX_NAME));
    name
}

impl guests::HostLaunch for GuestState {
    fn new(&mut self, program: String) -> Result<Resource<Draft>> {
        let bytes = weight(&program) + size_of::<Draft>() as u64;
        let draft = Draft {
            memory: self.guest.allowance.memory.charge(bytes)?,
            program: clip(program),
            name: None,
            args: Vec::new(),
            env: Env::new(),
            inherits_env: true,
            secrets: Vec::new(),
            cwd: None,
            streams: Streams {
                stdin: Arc::new(Null),
                stdout: self.stdio.streams.stdout.clone(),
                stderr: self.stdio.streams.stderr.clone(),
                others: Default::default(),
            },
            has_streams: false,
            merges_stderr: false,
            timeout: self.guest.timeout,
        };
        Ok(self.table.push(draft)?)
    }

    fn name(&mut self, draft: Resource<Draft>, name: String) -> Result<()> {
        let draft = self.edit(&draft, &[&name])?;
        draft.name = Some(name);
        Ok(())
    }

    fn args(&mut self, draft: Resource<Draft>, args: Vec<String>) -> Result<()> {
        let texts: Vec<_> = args.iter().map(String::as_str).collect();
        let draft = self.edit(&draft, &texts)?;
        draft.args = args;
        Ok(())
    }

    fn env(&mut self, draft: Resource<Draft>, key: String, value: String) -> Result<()> {
        self.edit(&draft, &[&key, &value])?.env.insert(key, value);
        Ok(())
    }

    fn env_clear(&mut self, draft: Resource<Draft>) -> Result<()> {
        self.edit(&draft, &[])?.inherits_env = false;
        Ok(())
    }

    fn secret(&mut self, draft: Resource<Draft>, name: String) -> Result<()> {
        let (secrets, name) = (&mut self.edit(&draft, &[&name])?.secrets, clip(name));
        if !secrets.contains(&name) {
            secrets.push(name);
        }
        Ok(())
    }

    fn cwd(&mut self, draft: Resource<Draft>, path: String) -> Result<()> {
        let draft = self.edit(&draft, &[&path])?;
        draft.cwd = Some(path);
        Ok(())
    }

    fn stdin(&mut self, draft: Resource<Draft>, handle: Resource<DynInputStream>) -> Result<()> {
        self.streams_of(&draft)?.stdin = self.take_source(handle)?;
        Ok(())
    }

    fn stdout(&mut self, draft: Resource<Draft>, handle: Resource<DynOutputStream>) -> Result<()> {
        self.streams_of(&draft)?.stdout = self.take_sink(handle)?;
        Ok(())
    }

    fn stderr(&mut self, draft: Resource<Draft>, handle: Resource<DynOutputStream>) -> Result<()> {
        self.streams_of(&draft)?.stderr = self.take_sink(handle)?;
        Ok(())
    }

    fn descriptor(
        &mut self,
        draft: Resource<Draft>,
        number: u32,
        target: guests::Descriptor,
    ) -> Result<()> {
        let end = match target {
            guests::Descriptor::Input(handle) => StreamEnd::Input(self.take_source(handle)?),
            guests::Descriptor::Output(handle) => StreamEnd::Output(self.take_sink(handle)?),
        };
        self.table.get_mut(&draft)?.memory.grow(DESCRIPTOR_BYTES)?;
        self.streams_of(&draft)?.others.insert(number, end);
        Ok(())
    }

    fn merge_stderr(&mut self, draft: Resource<Draft>) -> Result<()> {
        self.edit(&draft, &[])?.merges_stderr = true;
        Ok(())
    }

    fn timeout(&mut self, draft: Resource<Draft>, milliseconds: u64) -> Result<()> {
        let timeout = Duration::from_millis(milliseconds).min(self.guest.timeout);
        self.edit(&draft, &[])?.timeout = timeout;
        Ok(())
    }

    async fn process(
        &mut self,
        draft: Resource<Draft>,
    ) -> Result<GuestResult<Resource<ProcessHandle>>> {
        let mut draft = self.table.delete(draft)?;
        let (program, launcher) = (std::mem::take(&mut draft.program), self.launcher.clone());
        let request = self.request(draft, Role::Process);
        let started = async { launcher.process(program, request?).await }.await;
        self.lower_resource(started)
    }

    async fn agent(&mut self, draft: Resource<Draft>) -> Result<GuestResult<Resource<Peer>>> {
        let mut draft = self.table.delete(draft)?;
        let (program, launcher) = (std::mem::take(&mut draft.program), self.launcher.clone());
        let request = self.request(draft, Role::Agent);
        let started = async { launcher.agent(program, request?).await }.await;
        self.lower_resource(started.map(Peer::launched))
    }

    async fn shell(
        &mut self,
        draft: Resource<Draft>,
        max_output: u32,
    ) -> Result<GuestResult<Resource<HeldShell>>> {
        let mut draft = self.table.delete(draft)?;
        let (program, launcher) = (std::mem::take(&mut draft.program), self.launcher.clone());
        let request = match draft.has_streams || !draft.args.is_empty() {
            true => Err(Error::Invalid(
                "a shell session cannot have arguments or streams".into(),
            )),
            false => self.request(draft, Role::Process),
        };
        let guest = self.guest.clone();
        let started =
            async { start_shell(&guest, launcher, program, request?, max_output.into()).await };
        let started = Box::pin(started).await;
        self.lower_resource(started)
    }

    fn drop(&mut self, draft: Resource<Draft>) -> Result<()> {
        self.discard(draft)
    }
}
