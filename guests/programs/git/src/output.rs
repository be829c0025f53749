//! One buffer in front of stdout, and git's ways of writing names and counts.

use std::cell::RefCell;
use std::fmt::Write as _;
use std::io::{self, Write};

use crate::failure::reason;

const FLUSH_SIZE: usize = 64 * 1024;

thread_local! {
    static PENDING: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

pub fn write(bytes: &[u8]) {
    let size = PENDING.with_borrow_mut(|pending| {
        pending.extend_from_slice(bytes);
        pending.len()
    });
    if size >= FLUSH_SIZE {
        flush();
    }
}

/// A failed write ends the program.
pub fn flush() {
    let mut stdout = io::stdout();
    match stdout.write_all(&PENDING.take()).and(stdout.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => cohab_guest::program::exit(141),
        Err(error) => {
            write_error(&format!(
                "fatal: write failure on stdout: {}",
                reason(&error)
            ));
            cohab_guest::program::exit(128)
        }
    }
}

pub fn write_error(line: &str) {
    // There is nowhere left to report that stderr is closed.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

macro_rules! put {
    ($($format:tt)*) => { $crate::output::write(format!($($format)*).as_bytes()) };
}

macro_rules! say {
    () => { $crate::output::write(b"\n") };
    ($($format:tt)*) => { put!("{}\n", format_args!($($format)*)) };
}

/// A line on stderr, after all that has been written to stdout.
macro_rules! note {
    ($($format:tt)*) => {{
        $crate::output::flush();
        $crate::output::write_error(&format!($($format)*));
    }};
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// As in "1 file" and "2 files".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// How paths are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    /// In C's quotes, if there is a byte that is not printable ASCII.
    Ascii,
    /// The same, but bytes above ASCII are printable.
    Unicode,
    /// As they are, and each ends with a NUL, as with `-z`.
    Nul,
}

impl Quoting {
    pub fn quote(self, path: &str) -> String {
        let is_special = |c: char| {
            c.is_ascii_control() || c == '"' || c == '\\' || (self == Self::Ascii && !c.is_ascii())
        };
        if self == Self::Nul || !path.contains(is_special) {
            return path.to_owned();
        }
        let mut quoted = String::from('"');
        for c in path.chars() {
            match "\x07\x08\t\n\x0b\x0c\r\"\\".find(c) {
                Some(index) => quoted.extend(['\\', b"abtnvfr\"\\"[index].into()]),
                None if is_special(c) => c.to_string().bytes().for_each(|byte| {
                    let _ = write!(quoted, "\\{byte:03o}");
                }),
                None => quoted.push(c),
            }
        }
        quoted + "\""
    }

    /// What follows a field, which is `usual` without `-z`.
    pub fn end(self, usual: char) -> char {
        if self == Self::Nul { '\0' } else { usual }
    }

    pub fn line(self, path: &str) -> String {
        format!("{}{}", self.quote(path), self.end('\n'))
    }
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
