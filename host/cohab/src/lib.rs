//! cohab
#![allow(dead_code, unused_imports)]

mod error;
mod events;
mod limits;
mod sync;

pub use error::{Error, Result};
pub use events::{Event, Events};
pub use limits::{Limit, Limits};
