use crate::Error;
use crate::bindings::cohab::sandbox::guests;

/// Another agent in this sandbox. It answers messages one at a time, in order.
///
/// One from [`Command::agent`](crate::Command::agent) ends once this handle is dropped and it has
/// answered what it accepted.
///
/// ```
/// let notes = cohab_guest::Command::new("notes").env("ROLE", "critic").agent()?;
/// assert!(notes.ask("too long")?.contains("message 1"));
/// assert!(notes.ask("better")?.contains("message 2"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Agent(pub(crate) guests::Agent);

impl Agent {
    /// Finds one of [`context::agents`](crate::context::agents). The handle does not keep it alive.
    ///
    /// # Errors
    ///
    /// `NotFound` if no agent is published under that name.
    pub fn find(name: &str) -> Result<Self, Error> {
        crate::bindings::link();
        Ok(Self(guests::Agent::find(name)?))
    }

    /// Queues a message without waiting, so that many agents can be kept busy.
    ///
    /// # Errors
    ///
    /// `Closed` if the agent has ended; `Limit` if its mailbox is full or the message too long.
    pub fn send(&self, message: &str) -> Result<Reply, Error> {
        Ok(Reply(self.0.send(message)?))
    }

    /// Sends a message and waits for the answer.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send) and [`Reply::wait`].
    pub fn ask(&self, message: &str) -> Result<String, Error> {
        self.send(message)?.wait()
    }
}

/// An answer to come.
///
/// ```
/// let start = |role| cohab_guest::Command::new("notes").env("ROLE", role).agent();
/// let (writer, critic) = (start("writer")?, start("critic")?);
/// // Both work at once.
/// let (draft, review) = (writer.send("begin")?, critic.send("begin")?);
/// assert!(draft.wait()?.contains("writer"));
/// assert!(review.wait()?.contains("critic"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "dropping it withdraws a message that the agent has not started on"]
pub struct Reply(guests::Reply);

impl Reply {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_ready(&self) -> bool {
        self.0.subscribe().ready()
    }

    /// Waits for the answer.
    ///
    /// # Errors
    ///
    /// `Failed` with the agent's own error; `Deadlock` if it is waiting for this guest; `TimedOut`,
    /// `Trapped` or `Closed` if it ended first.
    pub fn wait(&self) -> Result<String, Error> {
        Ok(self.0.wait()?)
    }
}
