//! The shell's descriptors. They are WASI streams, so that a launched program can share them.

mod directory;
mod file;
mod input;
mod output;
mod stream;

use std::io;
use std::rc::Rc;

use cohab_guest::bindings::cohab::sandbox::guests::{self, Descriptor, Launch};

pub use directory::{Directory, Whereabouts};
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
        let mut fds = Self(vec![
            (0, Input::inherited().into()),
            (
                1,
                Output::inherited(wasip2::cli::stdout::get_stdout()).into(),
            ),
            (
                2,
                Output::inherited(wasip2::cli::stderr::get_stderr()).into(),
            ),
        ]);
        for (number, descriptor) in guests::take_descriptors() {
            match descriptor {
                Descriptor::Input(stream) => fds.set(number as i32, Input::stream(stream)),
                Descriptor::Output(stream) => fds.set(number as i32, Output::flushed(stream)),
            }
        }
        fds
    }

    /// Gives all of them to a program. It always has 0, 1 and 2, so a closed one is `/dev/null`.
    pub fn pass_to(&self, launch: &Launch) -> io::Result<()> {
        if let Ok(stdin) = self.input(0)
            && let Some(stream) = stdin.share()?
        {
            launch.stdin(stream);
        }
        let share = |number| match self.output(number) {
            Ok(output) => output.share(),
            Err(_) => Output::null().share(),
        };
        launch.stdout(share(1)?);
        launch.stderr(share(2)?);
        for (number, fd) in self.0.iter().filter(|(number, _)| *number > 2) {
            let descriptor = match fd {
                Fd::Out(output) => Descriptor::Output(output.share()?),
                Fd::In(input) => Descriptor::Input(match input.share()? {
                    Some(stream) => stream,
                    None => host_pipe()?.0,
                }),
            };
            launch.descriptor(*number as u32, descriptor);
        }
        Ok(())
    }

    pub fn get(&self, number: i32) -> Option<&Fd> {
        self.0.iter().find(|(n, _)| *n == number).map(|(_, fd)| fd)
    }

    pub fn numbers(&self) -> impl Iterator<Item = i32> {
        self.0.iter().map(|(number, _)| *number)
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

/// The descriptor that a path such as `/dev/stderr` stands for.
pub fn descriptor_at(path: &str) -> Option<i32> {
    match path.strip_prefix("/dev/")? {
        "stdin" => Some(0),
        "stdout" => Some(1),
        "stderr" => Some(2),
        other => other.strip_prefix("fd/")?.parse().ok(),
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
