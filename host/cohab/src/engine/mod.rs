//! The wasmtime engine, and the sharing of cores between the guests that run on it.

mod config;
mod scheduler;
mod spinners;
mod ticker;

pub(crate) use config::new_engine;
pub(crate) use scheduler::Scheduler;
