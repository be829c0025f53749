//! What to run in a jail, and how it ended.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

/// Searched when a command has no `PATH`.
pub const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// A program to run in a jail.
///
/// ```
/// let mut command = cohab_jail::Command::new("make").args(["-j2", "test"]);
/// command.env.push(("PATH".into(), "/usr/bin".into()));
/// command.directory = "/src".into();
/// assert_eq!(command.args.len(), 2);
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Command {
    /// A path, or a name to find on the `PATH` of `env`. It is also the first argument.
    pub program: OsString,
    /// The other arguments.
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Vec<(OsString, OsString)>,
    /// The working directory. It is `/` by default.
    pub directory: PathBuf,
    /// The command's umask, in place of `0o022`.
    pub umask: Option<u32>,
    /// `USER[:GROUP]`, by name or number, in place of the jail's default.
    pub user: Option<String>,
    /// Descriptors 0 to 2.
    pub stdio: Stdio,
    /// Descriptors from 3 on, of the kinds that [`Stdio::Descriptors`] allows.
    pub extra: Vec<OwnedFd>,
    /// How long the command itself may run before the init kills its tree.
    pub timeout: Option<Duration>,
    /// The resident memory that its tree may use.
    pub memory: Option<u64>,
    /// What `Jail::with_jobs` and `Jail::writers` call it.
    pub label: String,
}

impl Command {
    /// A command with no arguments, no variables, and `/dev/null` for its descriptors.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            directory: "/".into(),
            umask: None,
            user: None,
            stdio: Stdio::Null,
            extra: Vec::new(),
            timeout: None,
            memory: None,
            label: String::new(),
        }
    }

    /// Adds arguments.
    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }
}

/// A command's standard input, output and error.
///
/// ```
/// use cohab_jail::{Command, Stdio};
///
/// let (input, _feed) = std::io::pipe()?;
/// let (_drain, output) = std::io::pipe()?;
/// let mut command = Command::new("cat");
/// command.stdio = Stdio::Descriptors([input.into(), output.try_clone()?.into(), output.into()]);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub enum Stdio {
    /// `/dev/null`.
    Null,
    /// Pipes, connected Unix stream sockets or `/dev/null`. Any other descriptor of the host's
    /// would be a way out of the jail, and is refused.
    Descriptors([OwnedFd; 3]),
    /// A new terminal, which `Child::take_terminal` gives.
    Terminal(WindowSize),
}

/// The size of a terminal, in characters.
///
/// ```
/// let size = cohab_jail::WindowSize { rows: 24, columns: 80 };
/// assert!(size.columns > size.rows);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WindowSize {
    /// The height.
    pub rows: u16,
    /// The width.
    pub columns: u16,
}

/// Names a command and all its descendants. A jail never uses one twice.
///
/// ```
/// let launchers = std::collections::HashMap::<cohab_jail::CommandId, String>::new();
/// assert!(launchers.is_empty());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CommandId(pub(crate) u64);

impl From<CommandId> for u64 {
    fn from(id: CommandId) -> Self {
        id.0
    }
}

/// How a command's own process ended.
///
/// ```
/// use cohab_jail::Exit;
///
/// let succeeded = |exit| exit == Exit::Code(0);
/// assert!(!succeeded(Exit::Signal(15)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// It exited.
    Code(u8),
    /// A signal ended it.
    Signal(i32),
    /// The host killed its tree.
    Killed,
    /// Its timeout passed, and its tree was killed.
    TimedOut,
    /// It went over a limit.
    Limit(Limit),
    /// The jail ended first.
    JailEnded,
}

/// A limit that a command can go over.
///
/// ```
/// use cohab_jail::{Exit, Limit};
///
/// assert_ne!(Exit::Limit(Limit::Memory), Exit::Signal(9));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// The command's memory or the jail's.
    Memory,
    /// The jail's processes and threads.
    Processes,
    /// The jail's disk.
    Disk,
}
