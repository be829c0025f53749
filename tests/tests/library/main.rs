//! The library's invariants, through its public API, with the probe as the guest.

mod cancellation;
mod deadlines;
mod embedding;
mod environment;
mod events;
mod faults;
mod gate;
mod host_faults;
mod lifecycle;
mod messages;
mod model;
mod native;
mod native_calls;
mod preview1;
mod programs;
mod random;
mod shell;
mod spec;
mod stdio;
mod support;
mod terminal;
