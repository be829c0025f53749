//! What an event says. Each variant serialises to the fields that docs/events.md lists for it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

/// The kind of an event, with the fields of that kind.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Record {
    Launch {
        program: Arc<str>,
        role: Role,
        parent: Option<Arc<str>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<Vec<String>>,
    },
    Exit {
        status: Status,
        exit_code: Option<u8>,
        error: Option<String>,
    },
    Message {
        id: u64,
        to: Arc<str>,
        bytes: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
    MessageStart {
        id: u64,
    },
    Reply {
        id: u64,
        status: Status,
        bytes: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    },
    MessageWithdrawn {
        id: u64,
    },
    TurnWait {
        r#for: Arc<str>,
        holder: Arc<str>,
        duration_us: u64,
    },
    Deadlock {
        cycle: Vec<String>,
    },
    FileCreate {
        path: String,
        r#type: &'static str,
    },
    FileOpen {
        path: String,
    },
    FileClose {
        path: String,
        bytes: u64,
    },
    FileRename {
        from: String,
        to: String,
    },
    FileDelete {
        path: String,
    },
    FileMode {
        path: String,
        mode: u32,
    },
    Network {
        action: &'static str,
        destination: String,
        allowed: bool,
        reason: Option<String>,
        rule: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        secret: Option<String>,
    },
    Http {
        method: &'static str,
        destination: String,
        status: Option<u16>,
        error: Option<String>,
        duration_us: u64,
    },
    Limit {
        limit: Option<&'static str>,
        message: String,
    },
    Reset {},
    Fork {
        child: Arc<str>,
    },
    /// From a guest's call of `emit`.
    Guest {
        /// With its `guest.` prefix.
        #[serde(skip)]
        kind: String,
        data: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        omitted_bytes: Option<usize>,
    },
    Lost {
        count: u64,
    },
}

/// Whether a guest answers messages or runs to an exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Role {
    Agent,
    Process,
}

/// How a guest, or its work on one message, ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Ok,
    Failed,
    Trapped,
    TimedOut,
    Stopped,
    Infrastructure,
}

/// Each class has its own share of a subscriber's backlog, so a flood in one loses none of another.
#[derive(Clone, Copy, Debug)]
pub(super) enum Class {
    Lifecycle,
    File,
    Network,
    Guest,
}

impl Class {
    pub const COUNT: usize = 4;
}

impl Record {
    pub(super) fn kind(&self) -> &str {
        match self {
            Self::Launch { .. } => "launch",
            Self::Exit { .. } => "exit",
            Self::Message { .. } => "message",
            Self::MessageStart { .. } => "message.start",
            Self::Reply { .. } => "reply",
            Self::MessageWithdrawn { .. } => "message.withdrawn",
            Self::TurnWait { .. } => "turn.wait",
            Self::Deadlock { .. } => "deadlock",
            Self::FileCreate { .. } => "file.create",
            Self::FileOpen { .. } => "file.open",
            Self::FileClose { .. } => "file.close",
            Self::FileRename { .. } => "file.rename",
            Self::FileDelete { .. } => "file.delete",
            Self::FileMode { .. } => "file.mode",
            Self::Network { .. } => "network",
            Self::Http { .. } => "http",
            Self::Limit { .. } => "limit",
            Self::Reset {} => "reset",
            Self::Fork { .. } => "fork",
            Self::Guest { kind, .. } => kind,
            Self::Lost { .. } => "lost",
        }
    }

    /// Its class, and roughly the bytes that it holds on the heap.
    pub(super) fn weigh(&self) -> (Class, usize) {
        let length = |text: &Option<String>| text.as_ref().map_or(0, String::len);
        match self {
            Self::FileCreate { path, .. }
            | Self::FileOpen { path }
            | Self::FileClose { path, .. }
            | Self::FileMode { path, .. }
            | Self::FileDelete { path } => (Class::File, path.len()),
            Self::FileRename { from, to } => (Class::File, from.len() + to.len()),
            Self::Network {
                destination,
                reason,
                rule,
                ..
            } => (
                Class::Network,
                destination.len() + length(reason) + length(rule),
            ),
            Self::Http {
                destination, error, ..
            } => (Class::Network, destination.len() + length(error)),
            Self::Launch { args, .. } => {
                let weights = args
                    .iter()
                    .flatten()
                    .map(|arg| arg.len() + size_of::<String>());
                (Class::Lifecycle, weights.sum())
            }
            Self::Message { text, .. } | Self::Reply { text, .. } => {
                (Class::Lifecycle, length(text))
            }
            Self::Guest { kind, data, .. } => (Class::Guest, kind.len() + weigh_json(data)),
            Self::Exit { error, .. } => (Class::Lifecycle, length(error)),
            Self::Limit { message, .. } => (Class::Lifecycle, message.len()),
            Self::Deadlock { cycle } => (Class::Lifecycle, cycle.iter().map(String::len).sum()),
            _ => (Class::Lifecycle, 0),
        }
    }
}

fn weigh_json(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weigh_json).sum(),
            Value::Object(fields) => fields.iter().map(|(k, v)| k.len() + weigh_json(v)).sum(),
            _ => 0,
        }
}
