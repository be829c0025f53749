//! Adapts `wit/sandbox.wit` to supervision and launching.

mod context;
mod files;
mod generated;
mod launch;
mod peers;
mod resources;
mod shell;
mod types;

use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker};

pub(super) use self::resources::HeldRequest;
use super::state::GuestState;

pub(super) fn add_to_linker(linker: &mut Linker<GuestState>) -> Result<()> {
    use generated::cohab::sandbox::{context, file_streams, guests, modes, types};
    types::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    context::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    modes::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    file_streams::add_to_linker::<_, HasSelf<_>>(linker, |state| state)?;
    guests::add_to_linker::<_, HasSelf<_>>(linker, |state| state)
}
