//! Runs a C program as a guest. `port.h` leads it to the calls that wasi-libc lacks.

mod errno;
mod modes;
mod process;
mod time;

use libc_fixes as _;

pub use errno::fail;
pub use process::run;
