//! The host's values behind the WIT's resources, and the passing of results to a guest.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;

use crate::env::Env;
use crate::error::Error;
use crate::limits::Charge;
use crate::shell::ShellSession;
use crate::streams::Streams;
use crate::supervisor::{AgentHandle, Mailbox, ProcessHandle, Request};
use crate::wasm::state::GuestState;

/// A launch that a guest is still describing.
pub struct Draft {
    pub(super) program: String,
    pub(super) name: Option<String>,
    pub(super) args: Vec<String>,
    pub(super) env: Env,
    pub(super) inherits_env: bool,
    pub(super) secrets: Vec<String>,
    pub(super) cwd: Option<String>,
    pub(super) streams: Streams,
    /// Whether the guest has connected any of `streams`.
    pub(super) has_streams: bool,
    pub(super) merges_stderr: bool,
    pub(super) timeout: Duration,
    pub(super) memory: Charge,
}

/// A guest's shell session.
pub struct HeldShell {
    pub(super) session: ShellSession,
    pub(super) process: ProcessHandle,
    pub(super) _output: Charge,
}

/// Another agent. Only its launcher's handle keeps it alive.
pub struct Peer {
    pub(super) mailbox: Arc<Mailbox>,
    _keeps_alive: Option<AgentHandle>,
}

impl Peer {
    pub(super) fn launched(handle: AgentHandle) -> Self {
        Self {
            mailbox: handle.mailbox.clone(),
            _keeps_alive: Some(handle),
        }
    }

    pub(super) fn found(mailbox: Arc<Mailbox>) -> Self {
        Self {
            mailbox,
            _keeps_alive: None,
        }
    }
}

/// A value that the host keeps for a guest, charged to that guest's memory.
pub struct Held<T> {
    pub(super) value: T,
    _memory: Charge,
}

pub type HeldError = Held<Error>;
pub type HeldRequest = Held<Request>;

/// What a fallible WIT function returns to the guest.
pub(super) type GuestResult<T> = std::result::Result<T, Resource<HeldError>>;

impl GuestState {
    pub(in crate::wasm) fn hold<T: Send + 'static>(
        &mut self,
        bytes: usize,
        value: T,
    ) -> Result<Resource<Held<T>>> {
        let _memory = self.guest.allowance.memory.charge(bytes as u64)?;
        Ok(self.table.push(Held { value, _memory })?)
    }

    /// Gives the guest an error as a resource. A fault of the host traps it instead.
    pub(super) fn lower<T>(&mut self, result: Result<T, Error>) -> Result<GuestResult<T>> {
        /// This much of an error is not charged, so a guest that is out of memory can be told so.
        const FREE_BYTES: usize = 512;
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(error) if error.ends_callers() => Err(error.into()),
            Err(error) => {
                let bytes = error.to_string().len().saturating_sub(FREE_BYTES);
                self.hold(bytes, error).map(Err)
            }
        }
    }

    /// Like [`Self::lower`], for a value that is itself a resource.
    pub(super) fn lower_resource<T: Send + 'static>(
        &mut self,
        result: Result<T, Error>,
    ) -> Result<GuestResult<Resource<T>>> {
        Ok(match self.lower(result)? {
            Ok(value) => Ok(self.table.push(value)?),
            Err(error) => Err(error),
        })
    }

    pub(super) fn discard<T: 'static>(&mut self, resource: Resource<T>) -> Result<()> {
        Ok(self.table.delete(resource).map(drop)?)
    }
}
