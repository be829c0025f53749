//! Background jobs.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use brush_parser::ast;

use super::processes::Process;
use super::then::Then;
use super::traps::KILL;
use crate::io::{Fd, Fds, Input};
use crate::runtime::{self, until};
use crate::state::Shell;

pub struct Job {
    pub pid: u32,
    /// The pid of the shell or subshell that started the job.
    pub parent: u32,
    pub number: usize,
    pub text: String,
    pub status: Cell<Option<u8>>,
    /// Set once it has been waited for or disowned. Its status is kept for `wait PID`.
    pub is_forgotten: Cell<bool>,
    process: Weak<Process>,
    group: u64,
}

thread_local! {
    static JOBS: RefCell<Vec<Rc<Job>>> = const { RefCell::new(Vec::new()) };
    /// How many `>(…)` commands are still running.
    static READERS: Cell<usize> = const { Cell::new(0) };
}

pub fn all() -> Vec<Rc<Job>> {
    JOBS.with_borrow(Vec::clone)
}

/// Stops the jobs and all else that the current command of a session has started.
pub fn cancel_group() {
    runtime::cancel_group();
    let is_cancelled = |job: &&Rc<Job>| job.group == runtime::group() && job.is_running();
    for job in all().iter().filter(is_cancelled) {
        job.status.set(Some(128 + KILL));
        job.is_forgotten.set(true);
    }
}

impl Job {
    pub fn is_running(&self) -> bool {
        self.status.get().is_none()
    }

    pub fn kill(&self, signal: u8) {
        if let Some(process) = self.process.upgrade() {
            process.kill(signal);
        }
    }
}

impl Shell {
    pub(super) fn start_job(&mut self, commands: &ast::AndOrList) -> u8 {
        let mut subshell = self.subshell();
        if subshell.fds.input(0).is_ok_and(|stdin| stdin.is_inherited) {
            subshell.fds.set(0, Input::bytes(Vec::new()));
        }
        let last = JOBS.with_borrow(|jobs| {
            jobs.iter()
                .rfind(|job| !job.is_forgotten.get())
                .map(|job| job.number)
        });
        let command = vec![self.name.clone()];
        let process = Process::start(subshell.subshell_pid, self.subshell_pid, command);
        let job = Rc::new(Job {
            pid: subshell.subshell_pid,
            parent: self.subshell_pid,
            number: last.unwrap_or(0) + 1,
            text: commands.to_string(),
            status: Cell::new(None),
            is_forgotten: Cell::new(false),
            process: Rc::downgrade(&process),
            group: runtime::group(),
        });
        self.last_job = Some(job.pid);
        JOBS.with_borrow_mut(|jobs| jobs.push(job.clone()));
        let commands = commands.clone();
        runtime::detach(async move {
            let running = subshell.run_and_or(&commands, Then::End);
            let result = match process.run(running).await {
                Ok(result) => result,
                // The signal has cancelled the job's commands, so it ends even if a trap handles
                // the signal.
                Err(signal) => subshell.receive(signal).await.map(|()| 128 + signal),
            };
            job.status.set(Some(subshell.finish(result).await));
        });
        0
    }

    /// Starts the commands of `>(…)`, which the shell lets finish before it ends.
    pub(super) fn start_reader(self, source: String) {
        READERS.set(READERS.get() + 1);
        runtime::detach(async move {
            self.run_to_end(source).await;
            READERS.set(READERS.get() - 1);
        });
    }
}

/// When a guest ends, so does everything that it launched. So the shell first waits for the jobs
/// that still hold its stdout or stderr, as a caller reading a real shell's output would, and
/// reports the other jobs as stopped.
pub async fn wind_down(inherited: Fds) {
    let is_held = |number| matches!(inherited.get(number), Some(Fd::Out(output)) if Rc::strong_count(output) > 1);
    until(|| (READERS.get() == 0 && !is_held(1) && !is_held(2)).then_some(())).await;
    for job in all().iter().filter(|job| job.is_running()) {
        let notice = format!(
            "sh: stopped `{}': a job cannot outlive its shell, so `wait' for it\n",
            job.text
        );
        if let Ok(stderr) = inherited.output(2) {
            _ = stderr.write(notice.as_bytes()).await;
        }
    }
}
