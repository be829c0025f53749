//! One buffer in front of stdout. A failed write ends the program.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use cohab_guest::wasip2::cli::stdout::get_stdout;
use cohab_guest::wasip2::io::streams::{OutputStream, StreamError};

const FLUSH_SIZE: usize = 64 * 1024;

thread_local! {
    static PENDING: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static LAST_SENT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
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
        LAST_SENT.with_borrow_mut(|last| std::mem::swap(last, pending));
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

/// Whether stdout was redirected to `path`. A stream has no identity in WASI, so the sign is that
/// the file ends with the last full buffer sent. With less output, there is nothing to read back.
pub fn goes_to(path: &str) -> bool {
    LAST_SENT.with_borrow(|sent| {
        let ends_with_sent = || -> io::Result<bool> {
            let (mut file, mut end) = (File::open(path)?, Vec::new());
            file.seek(SeekFrom::End(-(sent.len() as i64)))?;
            file.take(sent.len() as u64).read_to_end(&mut end)?;
            Ok(end == *sent)
        };
        sent.len() >= FLUSH_SIZE && ends_with_sent().unwrap_or(false)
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
