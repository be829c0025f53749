//! The limits, their defaults, and how users write them.

use std::str::FromStr;
use std::time::Duration;

use bytesize::{ByteSize, GIB, MIB};
use serde::{Serialize, Serializer};

use crate::error::{Error, Result};
use crate::limit_name::{Limit, NAMES};

/// A sandbox's limits. Start from [`Limits::default`] and change what you need.
///
/// ```
/// let mut limits = cohab::Limits::default();
/// limits.guests = 64;
/// limits.set(cohab::Limit::Memory, "256MiB")?;
/// assert_eq!(limits.memory, 256 << 20);
/// # Ok::<(), cohab::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Limits {
    /// How long a process may live, or an agent may take over one message.
    #[serde(serialize_with = "write_timeout")]
    pub timeout: Duration,
    /// Bytes per guest: its memories and tables, and the buffers that the host holds for it.
    pub memory: u64,
    /// Open files, sockets and pipe ends per guest.
    pub handles: u64,
    /// Bytes of stdout, and of stderr, captured per guest. The middle of the rest is cut.
    pub output: u64,
    /// Bytes in one message or reply.
    pub message: u64,
    /// Messages that may wait for one agent.
    pub mailbox: u64,
    /// Bytes by which the sandbox's files may grow.
    pub disk: u64,
    /// Files, directories and links that may be added to the sandbox.
    pub files: u64,
    /// Bytes for all of the sandbox's guests together.
    pub total_memory: u64,
    /// Live guests in the sandbox.
    pub guests: u64,
    /// How deep launches may nest. The owner's guests are at depth 1.
    pub depth: u64,
    /// Open network connections in the sandbox.
    pub connections: u64,
    /// HTTP requests, connections and lookups over the sandbox's life.
    pub requests: u64,
    /// Native processes and threads in the sandbox. It needs an image.
    pub processes: u64,
    /// Processors that native processes may use, if the machine has as many. It needs an image.
    pub cpus: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(600),
            memory: GIB,
            handles: 1024,
            output: 4 * MIB,
            message: 4 * MIB,
            mailbox: 1024,
            disk: GIB,
            files: 100_000,
            total_memory: 8 * GIB,
            guests: 1024,
            depth: 16,
            connections: 1024,
            requests: 1_000_000,
            processes: 1024,
            cpus: 1024,
        }
    }
}

impl Limits {
    /// The defaults of a sandbox that has an image, whose compilers and packages need more room.
    pub fn default_with_image() -> Self {
        Self {
            memory: 4 * GIB,
            disk: 10 * GIB,
            ..Self::default()
        }
    }

    /// Sets one limit from text, such as `30s`, `256MiB` or `64`.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `text` is not a duration, size or count, as that limit needs.
    pub fn set(&mut self, limit: Limit, text: &str) -> Result<()> {
        let slot = match limit {
            Limit::Timeout => {
                self.timeout = parse_timeout(text)?;
                return Ok(());
            }
            Limit::Memory => &mut self.memory,
            Limit::Handles => &mut self.handles,
            Limit::Output => &mut self.output,
            Limit::Message => &mut self.message,
            Limit::Mailbox => &mut self.mailbox,
            Limit::Disk => &mut self.disk,
            Limit::Files => &mut self.files,
            Limit::TotalMemory => &mut self.total_memory,
            Limit::Guests => &mut self.guests,
            Limit::Depth => &mut self.depth,
            Limit::Connections => &mut self.connections,
            Limit::Requests => &mut self.requests,
            Limit::Processes => &mut self.processes,
            Limit::Cpus => &mut self.cpus,
        };
        *slot = if limit.is_size() {
            let size = ByteSize::from_str(text.trim());
            size.map_err(|_| limit.refuse(text, "a size such as 256MiB or 1GiB"))?
                .0
        } else {
            let count = text.trim().parse();
            count.map_err(|_| limit.refuse(text, "a whole number"))?
        };
        Ok(())
    }
}

fn write_timeout<S: Serializer>(timeout: &Duration, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(&humantime::format_duration(*timeout))
}

fn parse_timeout(text: &str) -> Result<Duration> {
    humantime::parse_duration(text.trim())
        .ok()
        .filter(|timeout| !timeout.is_zero())
        .ok_or_else(|| Limit::Timeout.refuse(text, "a duration above zero, such as 30s or 5m"))
}

impl Limit {
    fn refuse(self, text: &str, expected: &str) -> Error {
        Error::Invalid(format!("{} {text:?} is not {expected}", self.name()))
    }
}

impl FromStr for Limit {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let wanted = name.replace('-', "_");
        let found = NAMES.iter().find(|(_, known)| *known == wanted);
        found.map(|(limit, _)| *limit).ok_or_else(|| {
            let known = NAMES.map(|(_, known)| known).join(", ");
            Error::Invalid(format!("there is no limit {name:?}; there are {known}"))
        })
    }
}
