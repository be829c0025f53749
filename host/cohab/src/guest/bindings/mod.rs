//! Adapts `wit/sandbox.wit` to the guest machinery.

mod context;
mod launch;
mod peers;

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};

use super::mailbox::Request;
use super::state::GuestState;
use crate::error::Error;
use crate::limits::Charge;

mod generated {
    #![allow(missing_docs)]

    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "cohab:sandbox/imports",
        imports: {
            "cohab:sandbox/guests.[static]launch.process": async | trappable,
            "cohab:sandbox/guests.[static]launch.agent": async | trappable,
            "cohab:sandbox/guests.[method]process.wait": async | trappable,
            "cohab:sandbox/guests.[method]agent.send": async | trappable,
            "cohab:sandbox/guests.[method]reply.wait": async | trappable,
            default: trappable,
        },
        with: {
            "wasi:io": wasmtime_wasi_io::bindings::wasi::io,
            "cohab:sandbox/types.error": super::HeldError,
            "cohab:sandbox/types.request": super::HeldRequest,
            "cohab:sandbox/guests.launch": super::launch::Draft,
            "cohab:sandbox/guests.process": crate::guest::process::ProcessHandle,
            "cohab:sandbox/guests.agent": super::peers::Peer,
            "cohab:sandbox/guests.reply": crate::guest::mailbox::Reply,
        },
    });
}

use generated::cohab::sandbox::types;

pub(super) fn add_to_linker(linker: &mut Linker<GuestState>) -> Result<()> {
    use generated::cohab::sandbox::{context, guests};
    types::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    context::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    guests::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}

/// A value that the host keeps for a guest, at that guest's expense.
pub struct Held<T> {
    value: T,
    _memory: Charge,
}

pub type HeldError = Held<Error>;
pub type HeldRequest = Held<Request>;

/// A trap, or else what a fallible WIT function returns.
type Fallible<T> = Result<Result<T, Resource<HeldError>>>;

impl GuestState {
    pub(super) fn hold<T: Send + 'static>(
        &mut self,
        bytes: usize,
        value: T,
    ) -> Result<Resource<Held<T>>> {
        let _memory = self.node.allowance.memory.charge(bytes as u64)?;
        Ok(self.table.push(Held { value, _memory })?)
    }

    fn tell<T>(&mut self, result: Result<T, Error>) -> Fallible<T> {
        /// A guest that is out of memory can still be told so.
        const FREE_BYTES: usize = 512;
        Ok(match result {
            Ok(value) => Ok(value),
            Err(error) => {
                Err(self.hold(error.to_string().len().saturating_sub(FREE_BYTES), error)?)
            }
        })
    }

    fn hand_over<T: Send + 'static>(&mut self, result: Result<T, Error>) -> Fallible<Resource<T>> {
        Ok(match self.tell(result)? {
            Ok(value) => Ok(self.table.push(value)?),
            Err(error) => Err(error),
        })
    }

    fn discard<T: 'static>(&mut self, resource: Resource<T>) -> Result<()> {
        Ok(self.table.delete(resource).map(drop)?)
    }
}

impl types::Host for GuestState {}

impl types::HostError for GuestState {
    fn kind(&mut self, error: Resource<HeldError>) -> Result<String> {
        Ok(self.table.get(&error)?.value.kind().to_owned())
    }

    fn message(&mut self, error: Resource<HeldError>) -> Result<String> {
        Ok(self.table.get(&error)?.value.to_string())
    }

    fn drop(&mut self, error: Resource<HeldError>) -> Result<()> {
        self.discard(error)
    }
}

impl types::HostRequest for GuestState {
    fn text(&mut self, request: Resource<HeldRequest>) -> Result<String> {
        Ok(self.table.get(&request)?.value.text.clone())
    }

    fn sender(&mut self, request: Resource<HeldRequest>) -> Result<Option<String>> {
        Ok(self.table.get(&request)?.value.sender.clone())
    }

    fn drop(&mut self, request: Resource<HeldRequest>) -> Result<()> {
        self.discard(request)
    }
}
