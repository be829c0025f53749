//! A guest's hold on its sandbox, from admission to its end.

use std::sync::Arc;
use std::time::Duration;

use super::commons::{Commons, FilesLease, User};
use super::node::{Node, Outcome};
use crate::error::{Error, Result, excerpt};
use crate::events::{Record, Role, Status};
use crate::files::{Borrow, Files};
use crate::limits::{Charge, Limit};

const MAX_NAME: usize = 128;

/// Dropping it ends the guest in the eyes of all others, however its task came to end.
pub(super) struct Life {
    pub node: Arc<Node>,
    tenancy: Option<Tenancy>,
    is_announced: bool,
    outcome: Option<Outcome>,
}

struct Tenancy {
    _place: Charge,
    files: Arc<Files>,
    lease: Arc<FilesLease>,
}

/// What a new guest would like to be called.
pub(super) enum Naming<'a> {
    /// By the owner, who gets the name as it is the first time.
    Chosen(&'a str),
    Numbered(&'a str),
}

impl Life {
    /// Takes a place and a lease, or fails at once.
    pub fn admit(
        commons: &Arc<Commons>,
        naming: Naming<'_>,
        parent: Option<Arc<Node>>,
        timeout: Duration,
    ) -> Result<Self> {
        let name = match naming {
            Naming::Chosen(name) => commons.name_guest(check_name(name)?, true),
            Naming::Numbered(stem) => commons.name_guest(check_name(stem)?, false),
        };
        let node = Node::new(commons, name, parent, timeout);
        let max_depth = commons.settings.limits.depth;
        if node.depth > max_depth {
            return Err(Error::over(Limit::Depth, max_depth, &node.name));
        }
        let (lease, files) = commons.admit(User::Guest(node.clone()), node.parent.is_some())?;
        let tenancy = Tenancy {
            _place: commons.guests.charge(1)?,
            lease: Arc::new(lease),
            files,
        };
        node.join_parent()?;
        Ok(Self {
            node,
            tenancy: Some(tenancy),
            is_announced: false,
            outcome: None,
        })
    }

    pub fn borrow_files(&self) -> Result<Borrow> {
        let Tenancy { files, lease, .. } = self.tenancy.as_ref().ok_or_else(|| self.node.gone())?;
        Ok(Borrow::new(
            files.clone(),
            lease.clone(),
            self.node.log.clone(),
        ))
    }

    /// Logs the launch, after which the end is logged too.
    pub fn announce(&mut self, program: &str, role: Role) {
        self.node.log.emit(|| Record::Launch {
            program: program.into(),
            role,
            parent: self.node.parent.as_ref().map(|parent| parent.name.clone()),
        });
        self.is_announced = true;
    }

    /// Records the outcome, then stops the guests that this one launched and waits for them.
    pub async fn conclude(&mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
        for child in self.node.dismiss_children() {
            child.outcome.wait().await;
        }
    }

    fn log_exit(&self, outcome: &Outcome) {
        self.node.log.emit(|| {
            let status = match outcome {
                Ok(0) => Status::Ok,
                Ok(_) if self.node.was_stopped() => Status::Stopped,
                Ok(_) => Status::Failed,
                Err(error) => status_of(error),
            };
            let error = outcome.as_ref().err().map(Error::to_string);
            Record::Exit {
                status,
                exit_code: outcome.as_ref().ok().copied(),
                error,
            }
        });
    }
}

/// The word for `error` in an event's `status`.
pub(super) fn status_of(error: &Error) -> Status {
    match error {
        _ if error.is_infrastructure() => Status::Infrastructure,
        Error::TimedOut { .. } => Status::TimedOut,
        Error::Trapped { .. } | Error::Limit { .. } => Status::Trapped,
        Error::Closed(_) => Status::Stopped,
        _ => Status::Failed,
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        let outcome = self.outcome.take().unwrap_or_else(|| Err(self.node.gone()));
        self.node.dismiss_children();
        if self.is_announced {
            self.log_exit(&outcome);
        }
        self.node.leave_parent();
        // First, so that whoever learns of the end finds the sandbox free.
        self.tenancy = None;
        self.node.outcome.set(outcome).ok();
    }
}

fn check_name(name: &str) -> Result<&str> {
    if (1..=MAX_NAME).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(name);
    }
    let shown = excerpt(name);
    Err(Error::Invalid(format!(
        "a guest's name has 1 to {MAX_NAME} bytes and no control characters, unlike {shown:?}"
    )))
}
