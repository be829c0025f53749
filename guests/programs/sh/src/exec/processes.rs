//! The shell's process table. The shell assigns the ids itself, and sees no other shell's
//! processes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::time::SystemTime;

use super::then::Then;
use crate::runtime::{self, unless, until};
use crate::state::{Exec, Shell, next_pid};

/// The shell, a job or a command that is no builtin. It is in the table until it is dropped.
pub struct Process {
    pub pid: u32,
    pub parent: u32,
    pub command: Vec<String>,
    pub started: SystemTime,
    signal: Cell<Option<u8>>,
}

thread_local! {
    static TABLE: RefCell<Vec<Weak<Process>>> = const { RefCell::new(Vec::new()) };
}

/// All processes, by id. A command that replaced a subshell has the same id, and hides it.
pub fn all() -> Vec<Rc<Process>> {
    let alive = TABLE.with_borrow(|table| {
        let alive = table.iter().filter_map(Weak::upgrade);
        BTreeMap::from_iter(alive.map(|process| (process.pid, process)))
    });
    alive.into_values().collect()
}

impl Process {
    pub fn start(pid: u32, parent: u32, command: Vec<String>) -> Rc<Self> {
        let process = Rc::new(Self {
            pid,
            parent,
            command,
            started: SystemTime::now(),
            signal: Cell::new(None),
        });
        TABLE.with_borrow_mut(|table| {
            table.retain(|process| process.strong_count() > 0);
            table.push(Rc::downgrade(&process));
        });
        process
    }

    /// The last part of its program's path.
    pub fn name(&self) -> &str {
        let path = self.command.first().map_or("", String::as_str);
        path.rsplit('/').next().unwrap_or(path)
    }

    pub fn kill(&self, signal: u8) {
        self.signal.set(Some(signal));
        runtime::wake_all();
    }

    /// Runs `work` as this process. The error is the signal that ended it.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Result<T, u8> {
        unless(until(|| self.signal.get()), work).await
    }
}

impl Shell {
    /// Runs a program or script. As the shell's last command it takes the shell's id, like `exec`.
    pub async fn run_process(&mut self, name: &str, arguments: &[String], then: Then) -> Exec {
        let (pid, parent) = match then {
            Then::End => (self.subshell_pid, self.parent_pid),
            Then::GoOn => (next_pid(self.pid), self.subshell_pid),
        };
        let command = [&[name.to_owned()], arguments].concat();
        let process = Process::start(pid, parent, command);
        let result = process.run(self.run_external(name, arguments)).await;
        result.unwrap_or_else(|signal| Ok(128 + signal))
    }
}
