use crate::Error;
use crate::bindings::cohab::sandbox::guests;

/// A shell whose directory, variables and background jobs last from one command to the next, from
/// [`Command::shell`](crate::Command::shell). Dropping it ends the shell and its jobs.
///
/// ```
/// let shell = cohab_guest::Command::new("sh").shell(1 << 20)?;
/// shell.run("cd /tmp; name=world").1?;
/// let (output, code) = shell.run("echo $name in $PWD");
/// assert_eq!((&output[..], code?), (&b"world in /tmp\n"[..], 0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it ends the shell"]
pub struct Shell(pub(crate) guests::Shell);

impl Shell {
    /// Runs `command`, and returns its stdout and stderr together, and its exit code.
    ///
    /// # Errors
    ///
    /// In place of the code: `TimedOut`, after which the shell lives on; `Closed` if the shell had
    /// ended; and those of [`Child::wait`](crate::Child::wait).
    pub fn run(&self, command: &str) -> (Vec<u8>, Result<u8, Error>) {
        let (output, code) = self.0.run(command);
        (output, code.map_err(Into::into))
    }

    /// Whether the shell has ended, as after `exit`.
    pub fn has_ended(&self) -> bool {
        self.0.has_ended()
    }
}
