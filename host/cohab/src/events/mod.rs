//! Who did what, in one order per sandbox (invariant 8).

mod content;
mod event;
mod log;
mod record;
mod wakes;

pub(crate) use content::{logged_arguments, logged_text};
pub use event::Event;
pub use log::Events;
pub(crate) use log::{EventLog, Recorder};
pub(crate) use record::{Record, Role, Status};
pub(crate) use wakes::WakeBatch;
