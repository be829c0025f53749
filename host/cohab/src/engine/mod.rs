//! The wasmtime engine, and the sharing of cores between the guests that run on it.

mod config;
mod scheduler;
mod spinners;
mod ticker;

pub(crate) use config::{mappable_guests, new_engine, portable_engine};
pub(crate) use scheduler::{Scheduler, Stoppable};
