//! A shell that runs one command after another, and keeps its state between them. The owner and
//! guests each have a handle of their own on it.
//!
//! The shell is an ordinary process. It reads commands on its stdin, and after each it writes a
//! report to both of its outputs, which tells the host that it has all of the command's output.

mod dialect;
mod driver;
mod session;
mod transcript;

pub(crate) use dialect::Dialect;
pub(crate) use driver::ShellSettings;
pub(crate) use session::ShellSession;
