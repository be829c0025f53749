//! Who did what, in one order per sandbox (invariant 8).

mod event;
mod log;
mod record;

pub use event::Event;
pub use log::Events;
pub(crate) use log::{EventLog, Recorder};
pub(crate) use record::{Record, Role, Status};
