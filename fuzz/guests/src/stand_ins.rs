//! Stdin is the fuzzer's input, output goes nowhere, and exiting ends only this input's run.

use std::cell::RefCell;
use std::io::{self, Cursor, Read};

thread_local! {
    pub static STDIN: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub struct PipeReader(Cursor<Vec<u8>>);

impl PipeReader {
    pub fn stdin() -> Self {
        Self(Cursor::new(STDIN.with_borrow(Vec::clone)))
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

/// The targets only list, print and try, so no file's mode is read or set.
pub mod modes {
    use std::io::{self, ErrorKind::Unsupported};
    use std::path::Path;

    pub use get as get_link;

    pub fn get(_: impl AsRef<Path>) -> io::Result<u32> {
        Err(Unsupported.into())
    }

    pub fn set(_: impl AsRef<Path>, _: u32) -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub fn umask() -> u32 {
        0o022
    }
}

pub mod program {
    pub struct Exit;

    /// Unwinds without the panic hook, in which libFuzzer records a crash.
    pub fn exit() -> ! {
        std::panic::resume_unwind(Box::new(Exit))
    }
}

pub mod report {
    use std::fmt::Display;

    pub fn warn(message: impl Display) {
        std::hint::black_box(format!("{message:#}"));
    }

    pub fn fatal(message: impl Display) -> ! {
        warn(message);
        super::program::exit()
    }
}

pub mod stdout {
    use std::cell::Cell;
    use std::io::{self, Write};

    /// A sparse file in a small archive can rightly be terabytes of output.
    const MAX_BYTES: usize = 1 << 20;

    thread_local! {
        pub static WRITTEN: Cell<usize> = const { Cell::new(0) };
    }

    pub fn write(bytes: &[u8]) {
        WRITTEN.set(WRITTEN.get() + bytes.len());
        if WRITTEN.get() > MAX_BYTES {
            super::program::exit();
        }
    }

    pub fn flush() {}

    pub struct Stdout;

    impl Write for Stdout {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            write(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
}

#[macro_export]
macro_rules! warn {
    ($($format:tt)*) => { $crate::common::report::warn(format_args!($($format)*)) };
}

#[macro_export]
macro_rules! put {
    ($($format:tt)*) => { $crate::common::stdout::write(format!($($format)*).as_bytes()) };
}

#[macro_export]
macro_rules! say {
    ($($format:tt)*) => { $crate::put!($($format)*) };
}
