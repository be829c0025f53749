//! Messages on stderr, after all that went to stdout before them.

use std::fmt::Display;

use super::{stderr, stdout};

pub fn warn(message: impl Display) {
    stdout::flush();
    stderr::print(message);
}

pub fn fatal(message: impl Display) -> ! {
    stdout::flush();
    stderr::fail(message)
}

#[macro_export]
macro_rules! warn {
    ($($format:tt)*) => { $crate::common::report::warn(format_args!($($format)*)) };
}
