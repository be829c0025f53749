//! Where control goes after a statement or an expression.

use super::value::Value;

pub enum Flow {
    Normal,
    Break,
    Continue,
    Return(Value),
}

/// What ends a rule early, from however deep in calls.
pub enum Stop {
    Next,
    NextFile,
    Exit,
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub type Run<T> = Result<T, Stop>;
