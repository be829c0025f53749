//! The wasmtime engine, and the sharing of cores between the guests that run on it.

mod config;
mod scheduler;
mod spinners;
mod stacks;
mod ticker;

pub(crate) use config::{Allocation, new_engine, portable_engine};
pub(crate) use scheduler::{Scheduler, Stoppable};
