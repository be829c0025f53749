//! One buffer in front of stdout. A failed write ends the program.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, Write};

const FLUSH_SIZE: usize = 64 * 1024;

thread_local! {
    static PENDING: RefCell<String> = const { RefCell::new(String::new()) };
}

pub fn write<T>(write: impl FnOnce(&mut String) -> T) -> T {
    let result = PENDING.with_borrow_mut(write);
    if PENDING.with_borrow(|pending| pending.len() >= FLUSH_SIZE) {
        flush();
    }
    result
}

pub fn flush() {
    let mut stdout = io::stdout().lock();
    if let Err(error) = stdout
        .write_all(PENDING.take().as_bytes())
        .and_then(|()| stdout.flush())
    {
        eprintln!("jq: error: writing output failed: {error}");
        cohab_guest::program::exit(2);
    }
}

/// Writes to stderr, after all that went to stdout before.
pub fn warn(message: impl Display) {
    flush();
    // A message that cannot be shown has nowhere else to go.
    let _ = io::stderr().write_all(message.to_string().as_bytes());
}
