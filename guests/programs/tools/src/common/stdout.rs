//! One buffer in front of stdout. A failed write ends the program.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::LazyLock;

use cohab_guest::stdio;
use cohab_guest::wasip2::cli::stdout::get_stdout;
use cohab_guest::wasip2::io::streams::{OutputStream, StreamError};

const FLUSH_SIZE: usize = 64 * 1024;

thread_local! {
    static PENDING: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    // `std`'s stdout looks for line ends, and waits for the host after every small piece.
    static STREAM: OutputStream = get_stdout();
}

#[inline]
pub fn write(bytes: &[u8]) {
    let is_full = PENDING.with_borrow_mut(|pending| {
        pending.extend_from_slice(bytes);
        pending.len() >= FLUSH_SIZE
    });
    if is_full {
        flush();
    }
}

pub fn flush() {
    let sent = PENDING.with_borrow_mut(|pending| {
        if pending.is_empty() {
            return Ok(());
        }
        let sent = STREAM.with(|stream| send(stream, pending));
        pending.clear();
        sent
    });
    match sent {
        Ok(()) => {}
        Err(StreamError::Closed) => super::stderr::fail("write error: stdout is closed"),
        Err(StreamError::LastOperationFailed(cause)) => {
            super::stderr::fail(format_args!("write error: {}", cause.to_debug_string()))
        }
    }
}

fn send(stream: &OutputStream, mut bytes: &[u8]) -> Result<(), StreamError> {
    while !bytes.is_empty() {
        match stream.check_write()?.min(bytes.len() as u64) as usize {
            0 => stream.subscribe().block(),
            length => {
                stream.write(&bytes[..length])?;
                bytes = &bytes[length..];
            }
        }
    }
    stream.blocking_flush()
}

/// Whether stdout was redirected to the file at `path`, or to the one behind stdin for `-`.
pub fn goes_to(path: &str) -> bool {
    static INODE: LazyLock<Option<u64>> = LazyLock::new(|| Some(stdio::stdout_file()?.inode));
    INODE.is_some_and(|inode| match path {
        "-" | "/dev/stdin" => stdio::stdin_file().is_some_and(|file| file.inode == inode),
        _ => super::files::status(path, true).is_ok_and(|status| status.st_ino == inode),
    })
}

pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        write(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        flush();
        Ok(())
    }
}

/// Like `print!`.
#[macro_export]
macro_rules! put {
    ($($format:tt)*) => { $crate::common::stdout::write(format!($($format)*).as_bytes()) };
}

/// Like `println!`.
#[macro_export]
macro_rules! say {
    ($($format:tt)*) => {{
        $crate::put!($($format)*);
        $crate::common::stdout::write(b"\n");
    }};
}
