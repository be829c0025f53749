//! Runs a C program as a guest. `port.h` redirects the calls that wasi-libc lacks to this crate.

mod errno;
mod modes;
mod process;
mod time;

use libc_fixes as _;

pub use errno::fail;
pub use process::run;
