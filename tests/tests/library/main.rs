//! The library's invariants, through its public API, with the probe as the guest.

mod cancellation;
mod embedding;
mod environment;
mod events;
mod faults;
mod gate;
mod lifecycle;
mod messages;
mod model;
mod preview1;
mod programs;
mod spec;
mod stdio;
mod support;
