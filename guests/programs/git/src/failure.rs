//! How a command ends when it does not succeed.

use std::io;

pub struct Failure {
    pub code: u8,
    /// For stderr. It may be empty.
    pub message: String,
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(code: u8, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { code, message }
    }

    pub fn with_code(self, code: u8) -> Self {
        Self { code, ..self }
    }
}

/// Exit code 0 if `success`, and otherwise 1 with no message.
pub fn succeed_if(success: bool) -> Result {
    success.then_some(()).ok_or(Failure::new(1, ""))
}

impl From<git2::Error> for Failure {
    fn from(error: git2::Error) -> Self {
        Self::new(128, format!("fatal: {}", error.message()))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(128, format!("fatal: {}", reason(&error)))
    }
}

/// The system's words, without the number that `std` adds.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

macro_rules! exit {
    ($code:expr, $($format:tt)*) => {
        return Err($crate::failure::Failure::new($code, format!($($format)*)))
    };
}

macro_rules! fatal {
    ($($format:tt)*) => { exit!(128, "fatal: {}", format_args!($($format)*)) };
}

macro_rules! error {
    ($($format:tt)*) => { exit!(1, "error: {}", format_args!($($format)*)) };
}

macro_rules! unsupported {
    ($($format:tt)*) => {
        exit!(129, "error: the bundled git does not support {}", format_args!($($format)*))
    };
}
