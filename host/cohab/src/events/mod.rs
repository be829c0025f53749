//! Who did what, in one order per sandbox (invariant 8).

mod event;
mod log;

pub use event::Event;
pub(crate) use event::{Fields, fields};
pub use log::Events;
pub(crate) use log::{EventLog, Recorder};
