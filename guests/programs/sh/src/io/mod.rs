//! The shell's descriptors. They are WASI streams, so that a launched program can share them.

mod file;
mod input;
mod output;
mod stream;

use std::io;
use std::rc::Rc;

pub use file::identity;
pub use input::Input;
pub use output::Output;

pub use stream::CHUNK;
use stream::host_pipe;

#[derive(Clone)]
pub enum Fd {
    In(Rc<Input>),
    Out(Rc<Output>),
}

impl From<Input> for Fd {
    fn from(input: Input) -> Self {
        Self::In(Rc::new(input))
    }
}

impl From<Output> for Fd {
    fn from(output: Output) -> Self {
        Self::Out(Rc::new(output))
    }
}

/// The open descriptors, by number.
#[derive(Clone, Default)]
pub struct Fds(Vec<(i32, Fd)>);

impl Fds {
    pub fn inherited() -> Self {
        Self(vec![
            (0, Input::inherited().into()),
            (
                1,
                Output::inherited(wasip2::cli::stdout::get_stdout()).into(),
            ),
            (
                2,
                Output::inherited(wasip2::cli::stderr::get_stderr()).into(),
            ),
        ])
    }

    pub fn get(&self, number: i32) -> Option<&Fd> {
        self.0.iter().find(|(n, _)| *n == number).map(|(_, fd)| fd)
    }

    /// Sets or closes a descriptor, and returns what it was.
    pub fn replace(&mut self, number: i32, fd: Option<Fd>) -> Option<Fd> {
        let index = self.0.iter().position(|(n, _)| *n == number);
        let old = index.map(|index| self.0.swap_remove(index).1);
        self.0.extend(fd.map(|fd| (number, fd)));
        old
    }

    pub fn set(&mut self, number: i32, fd: impl Into<Fd>) {
        self.replace(number, Some(fd.into()));
    }

    pub fn input(&self, number: i32) -> io::Result<Rc<Input>> {
        match self.get(number) {
            Some(Fd::In(input)) => Ok(input.clone()),
            _ => Err(io::Error::from_raw_os_error(libc::EBADF)),
        }
    }

    pub fn output(&self, number: i32) -> io::Result<Rc<Output>> {
        match self.get(number) {
            Some(Fd::Out(output)) => Ok(output.clone()),
            _ => Err(io::Error::from_raw_os_error(libc::EBADF)),
        }
    }

    pub fn is_terminal(&self, number: i32) -> bool {
        use io::IsTerminal;
        match self.get(number) {
            Some(Fd::In(input)) => input.is_inherited && io::stdin().is_terminal(),
            Some(Fd::Out(output)) => output.is_inherited && io::stdout().is_terminal(),
            None => false,
        }
    }
}

pub fn pipe() -> io::Result<(Input, Output)> {
    let (source, sink) = host_pipe()?;
    Ok((Input::stream(source), Output::pipe(sink)))
}

/// The error as `strerror` puts it.
pub fn describe(error: &io::Error) -> String {
    error.to_string().split(" (os error").take(1).collect()
}
