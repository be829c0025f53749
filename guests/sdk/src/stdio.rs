//! The regular files behind stdin and stdout, as after a shell's `<` or `>`.
//!
//! ```
//! use cohab_guest::stdio;
//!
//! // A program that stops early leaves the rest of a file to the next one.
//! let (read, used) = (8192, 5);
//! if stdio::stdin_file().is_some() {
//!     stdio::unread(read - used);
//! }
//! ```

use wasip2::cli::{stdin::get_stdin, stdout::get_stdout};

use crate::bindings::cohab::sandbox::file_streams as host;
pub use crate::bindings::cohab::sandbox::file_streams::File;

/// None if stdin is a pipe, a device or a terminal.
pub fn stdin_file() -> Option<File> {
    crate::bindings::link();
    host::input_file(&get_stdin())
}

/// None if stdout is a pipe, a device or a terminal.
pub fn stdout_file() -> Option<File> {
    crate::bindings::link();
    host::output_file(&get_stdout())
}

/// Moves stdin's position by `offset`, for all who share it, and gives the new one. None if stdin
/// is no file, or the position would be negative.
pub fn seek_stdin(offset: i64) -> Option<u64> {
    crate::bindings::link();
    host::seek(&get_stdin(), offset)
}

/// Gives back the last `count` bytes that were read, if stdin is a file, and says whether it did.
///
/// [`std::io::Stdin`] reads ahead unless it is asked for 8 KiB or more at a time.
pub fn unread(count: usize) -> bool {
    i64::try_from(count).is_ok_and(|count| seek_stdin(-count).is_some())
}
