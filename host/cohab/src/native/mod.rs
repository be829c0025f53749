//! The executor for native processes: an image's own programs, run in the sandbox's jail.

mod call;
mod call_streams;
mod executor;
mod failure;
mod image;
mod loopback;
mod process;
mod stdin;
mod stdio;

pub(crate) use executor::Executor;
pub(crate) use image::{Image, Images};
