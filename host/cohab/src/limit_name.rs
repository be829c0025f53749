//! The names of the limits, which errors refer to.

use bytesize::ByteSize;

/// Names one of the fields of [`Limits`](crate::Limits).
///
/// ```
/// let limit: cohab::Limit = "total-memory".parse()?;
/// assert_eq!(limit.name(), "total_memory");
/// # Ok::<(), cohab::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each is documented as a field of `Limits`")]
pub enum Limit {
    Timeout,
    Memory,
    Handles,
    Output,
    Message,
    Mailbox,
    Disk,
    Files,
    TotalMemory,
    Guests,
    Depth,
    Connections,
    Requests,
    Processes,
    Cpus,
}

pub(crate) const NAMES: [(Limit, &str); 15] = [
    (Limit::Timeout, "timeout"),
    (Limit::Memory, "memory"),
    (Limit::Handles, "handles"),
    (Limit::Output, "output"),
    (Limit::Message, "message"),
    (Limit::Mailbox, "mailbox"),
    (Limit::Disk, "disk"),
    (Limit::Files, "files"),
    (Limit::TotalMemory, "total_memory"),
    (Limit::Guests, "guests"),
    (Limit::Depth, "depth"),
    (Limit::Connections, "connections"),
    (Limit::Requests, "requests"),
    (Limit::Processes, "processes"),
    (Limit::Cpus, "cpus"),
];

impl Limit {
    /// The name of the field, which is also its key in a team file.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    pub(crate) fn is_size(self) -> bool {
        matches!(
            self,
            Self::Memory | Self::Output | Self::Message | Self::Disk | Self::TotalMemory
        )
    }

    pub(crate) fn display(self, value: u64) -> String {
        if self.is_size() {
            ByteSize(value).display().iec().to_string()
        } else {
            value.to_string()
        }
    }

    pub(crate) fn how_to_raise(self) -> String {
        let name = self.name();
        match self {
            Self::Timeout | Self::Memory | Self::Disk => {
                format!("raise it with --{name} or `limits.{name}`")
            }
            _ => format!("raise it with --limit {name}=… or `limits.{name}`"),
        }
    }
}
