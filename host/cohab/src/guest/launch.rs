//! The steps between asking for a guest and running it. Each can be abandoned without a trace.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::task_tracker::TaskTrackerToken;

use super::commons::{Commons, Standing, check_variables};
use super::instance::Seed;
use super::life::{Life, Naming};
use super::node::Node;
use super::program::{Program, ProgramSource};
use crate::error::{Error, Result};
pub(super) use crate::events::Role;
use crate::limits::Charge;
use crate::network::Grant;
use crate::wasi::invocation::{Env, Invocation};
use crate::wasi::stdio::Streams;

/// A guest to start, as the owner or another guest described it.
pub(crate) struct Plan {
    pub program: ProgramSource,
    pub name: Option<String>,
    /// Whether `name` may go without a number.
    pub is_named_by_owner: bool,
    pub parent: Option<Arc<Node>>,
    pub args: Vec<String>,
    /// Complete, placeholders included.
    pub env: Env,
    pub grants: Vec<Grant>,
    pub cwd: Option<String>,
    pub timeout: Duration,
    pub streams: Streams,
}

/// A guest that is admitted, compiled, on its turn and logged.
pub(super) struct Ready {
    pub seed: Seed,
    pub standing: Standing,
    pub work: TaskTrackerToken,
    pub life: Life,
}

impl Plan {
    pub(super) async fn prepare(mut self, commons: &Arc<Commons>, role: Role) -> Result<Ready> {
        check_variables(&self.env)?;
        if let Some(index) = self.args.iter().position(|arg| arg.contains('\0')) {
            return Err(Error::Invalid(format!(
                "argument {} contains a NUL",
                index + 1
            )));
        }
        commons.check_admits(self.parent.is_some())?;
        let found = commons
            .platform
            .find(&self.program, &commons.settings.programs)?;
        let naming = match (&self.name, self.is_named_by_owner) {
            (Some(name), true) => Naming::Chosen(name),
            (Some(name), false) => Naming::Numbered(name),
            (None, _) => Naming::Numbered(found.name()),
        };
        let mut life = Life::admit(commons, naming, self.parent.take(), self.timeout)?;
        let (node, work) = (life.node.clone(), commons.work.token());

        let waits = async {
            let program = commons.platform.load(found, || node.excuse()).await?;
            check_role(&program, role)?;
            let standing = commons
                .standing(node.parent.as_ref(), &node.name, node.timeout)
                .await?;
            Ok((program, standing))
        };
        let waited = node.unless_stopped(waits).await;
        let (program, standing) =
            waited.map_err(|end| end.err().unwrap_or_else(|| node.gone()))??;

        self.args.insert(0, program.argv0().to_owned());
        let invocation = Invocation {
            args: self.args,
            env: self.env,
            cwd: self.cwd,
        };
        let seed = Seed {
            memory: charge_for(&node, &invocation)?,
            files: life.borrow_files()?,
            grants: self.grants,
            streams: self.streams,
            node,
            program,
            role,
            invocation,
        };
        life.announce(seed.program.name(), role);
        Ok(Ready {
            seed,
            standing,
            work,
            life,
        })
    }
}

fn check_role(program: &Program, role: Role) -> Result<()> {
    let name = program.argv0();
    match role {
        Role::Agent if !program.is_agent() => Err(Error::Invalid(format!(
            "{name} is a process, not an agent; run it with `exec`"
        ))),
        Role::Process if !program.is_process() => Err(Error::Invalid(format!(
            "{name} is an agent, not a process; send it a message with `ask`"
        ))),
        _ => Ok(()),
    }
}

/// What the host holds for `text` in a list.
pub(super) fn weight(text: &str) -> u64 {
    (text.len() + 2 * size_of::<String>()) as u64
}

fn charge_for(guest: &Node, invocation: &Invocation) -> Result<Charge> {
    let variables = invocation.env.iter().flat_map(|(key, value)| [key, value]);
    let texts = invocation.args.iter().chain(variables);
    guest
        .allowance
        .memory
        .charge(texts.map(|text| weight(text)).sum())
}

/// `path` as an absolute one without dots, the way that a shell's `cd` reads it.
pub(crate) fn resolve_dir(from: Option<&str>, path: &str) -> String {
    let base = from.filter(|_| !path.starts_with('/')).unwrap_or_default();
    let mut parts = Vec::new();
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    format!("/{}", parts.join("/"))
}
