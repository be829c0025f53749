//! The init's loop: serves the host, reaps, and enforces deadlines and limits.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use crate::control::Control;
use crate::disk::Writable;
use crate::processes::{self, Pause};
use crate::socket;
use crate::spawn::{self, Spawner, Starting};
use crate::sys::{self, Context, Fd, Micros, call, nr};
use crate::watchdog::{Breach, Watchdog};
use crate::wire::{CONTROL_FD, Exit, Failure, Reply, Request, Setup, Spawn, SpawnStep};

/// How long a pause waits for a process that is busy in the kernel.
const PAUSE_PATIENCE: Micros = 10_000_000;
/// The most processes reaped in one go, so that a tree that makes endless orphans can be killed.
const REAP_BATCH: usize = 1024;
const ETIMEDOUT: u32 = 110;

/// A command, kept until the last process of its tree has been reaped.
struct Command {
    /// The command's own process, until that is reaped.
    pid: Option<i32>,
    starting: Option<Starting>,
    deadline: Option<Micros>,
    memory: Option<u64>,
    /// Why its tree is being killed.
    cause: Option<Exit>,
}

struct Paused {
    pause: Pause,
    holders: usize,
    waiting: Vec<(u64, Box<Spawn>, Vec<Fd>)>,
}

pub struct Server<'a> {
    control: &'a Control,
    /// A pidfd of the host, to see it exit. The socket would stay open if the host had forked.
    host: Fd,
    child_signals: Fd,
    calls: Fd,
    spawner: Spawner,
    watchdog: Watchdog,
    commands: BTreeMap<u64, Command>,
    paused: Option<Paused>,
}

impl<'a> Server<'a> {
    pub fn new(
        control: &'a Control,
        setup: &Setup,
        host: Fd,
        ruleset: Option<Fd>,
        writable: Vec<Writable>,
    ) -> Result<Self, Failure> {
        let mask = 1u64 << (sys::SIGCHLD - 1);
        let child_signals = call!(nr::SIGNALFD4, -1i32, &raw const mask, 8, sys::O_NONBLOCK);
        Ok(Self {
            control,
            host,
            child_signals: child_signals.map(Fd::own).context("watch for signals")?,
            calls: socket::listen_for_calls().context("listen for calls")?,
            spawner: Spawner {
                ruleset,
                key: setup.key,
            },
            watchdog: Watchdog::new(setup, writable),
            commands: BTreeMap::new(),
            paused: None,
        })
    }

    /// Returns when the host has gone.
    pub fn run(mut self) {
        loop {
            let fixed = [
                self.host.raw(),
                self.child_signals.raw(),
                CONTROL_FD,
                self.calls.raw(),
            ];
            let (starting, reports): (Vec<u64>, Vec<i32>) = (self.commands.iter())
                .filter_map(|(&id, command)| Some((id, command.starting.as_ref()?.report.raw())))
                .unzip();
            let ready = self.poll(fixed.into_iter().chain(reports));
            let Some([host_ended, child_ended, requested, called, reported @ ..]) =
                ready.as_deref()
            else {
                return;
            };
            if *host_ended {
                return;
            }
            for (&id, _) in starting.iter().zip(reported).filter(|(_, ready)| **ready) {
                self.finish_starting(id);
            }
            if *child_ended {
                self.reap();
            }
            if *requested {
                match self.control.receive() {
                    Some((request, handles)) => self.serve(request, handles),
                    None => return,
                }
            }
            if *called {
                self.pass_on_call();
            }
            self.check_clocks();
        }
    }

    /// Waits for a descriptor or the next deadline, and says which descriptors are ready.
    fn poll(&self, descriptors: impl Iterator<Item = i32>) -> Option<Vec<bool>> {
        let deadlines = self
            .commands
            .values()
            .filter_map(|command| command.deadline);
        sys::poll(descriptors, deadlines.chain(self.watchdog.due()).min()).ok()
    }

    fn serve(&mut self, request: Request, handles: Vec<Fd>) {
        match request {
            Request::Spawn(id, spawn) => match &mut self.paused {
                Some(paused) => paused.waiting.push((id, spawn, handles)),
                None => self.spawn(id, &spawn, &handles),
            },
            Request::Kill(id) => {
                if let Some(paused) = &mut self.paused
                    && let Some(index) = paused.waiting.iter().position(|spawn| spawn.0 == id)
                {
                    paused.waiting.remove(index);
                    self.refuse(id, (SpawnStep::Prepare, sys::ECANCELED));
                }
                self.kill((id, Exit::Killed));
            }
            Request::Signal(id, signal) => {
                if let Some(pid) = self.commands.get(&id).and_then(|command| command.pid) {
                    sys::kill(-pid, signal);
                }
            }
            Request::Socket(id, ipv6) => match socket::tcp(ipv6) {
                Ok(socket) => self.control.send(&Reply::Answer(id, 0, 0), &[socket.raw()]),
                Err(errno) => self.answer(id, errno),
            },
            Request::Find(id, candidates) => {
                let found = candidates.iter().any(|path| spawn::is_executable(path));
                self.answer(id, if found { 0 } else { sys::ENOENT });
            }
            Request::Holder(id, ipv4, ipv6) => {
                match processes::command_holding(ipv4.as_deref(), &ipv6) {
                    Some(command) => self.control.send(&Reply::Answer(id, 0, command), &[]),
                    None => self.answer(id, sys::ENOENT),
                }
            }
            Request::Writes(id, command) => {
                let writes = processes::is_writing(command);
                self.control.send(&Reply::Answer(id, 0, writes.into()), &[]);
            }
            Request::Pause(id) => {
                let paused = self.paused.get_or_insert_with(|| Paused {
                    pause: Pause::begin(),
                    holders: 0,
                    waiting: Vec::new(),
                });
                paused.holders += 1;
                let stopped = paused.pause.wait(PAUSE_PATIENCE);
                self.answer(id, if stopped { 0 } else { ETIMEDOUT });
            }
            Request::Resume => {
                let last = self.paused.take_if(|paused| {
                    paused.holders -= 1;
                    paused.holders == 0
                });
                if let Some(Paused { pause, waiting, .. }) = last {
                    drop(pause);
                    for (id, spawn, handles) in waiting {
                        self.spawn(id, &spawn, &handles);
                    }
                }
            }
            Request::Setup(_)
            | Request::Reclaim(..)
            | Request::Execute(_)
            | Request::Overlay(_) => {}
        }
    }

    fn answer(&self, id: u64, errno: u32) {
        self.control.send(&Reply::Answer(id, errno, 0), &[]);
    }

    fn refuse(&self, id: u64, (step, errno): spawn::Refusal) {
        self.control.send(&Reply::NotStarted(id, step, errno), &[]);
    }

    fn spawn(&mut self, id: u64, spawn: &Spawn, handles: &[Fd]) {
        match self.spawner.spawn(id, spawn, handles) {
            Ok((pid, starting)) => {
                let command = Command {
                    pid: Some(pid),
                    starting: Some(starting),
                    deadline: spawn
                        .timeout_micros
                        .map(|timeout| sys::now().saturating_add(timeout)),
                    memory: spawn.memory,
                    cause: None,
                };
                self.commands.insert(id, command);
                self.watchdog.arm(spawn.memory.is_some());
            }
            Err(refusal) => self.refuse(id, refusal),
        }
    }

    /// Tells the host whether the command started. Its child has executed or ended by now.
    fn finish_starting(&mut self, id: u64) {
        let Some(starting) = self
            .commands
            .get_mut(&id)
            .and_then(|command| command.starting.take())
        else {
            return;
        };
        match starting.refusal() {
            Some(refusal) => {
                self.commands.remove(&id);
                self.refuse(id, refusal);
            }
            None => {
                let terminal = starting.terminal.as_ref().map(Fd::raw);
                self.control.send(&Reply::Started(id), terminal.as_slice());
            }
        }
    }

    fn kill(&mut self, (id, cause): Breach) {
        if let Some(command) = self.commands.get_mut(&id) {
            command.cause.get_or_insert(cause);
            command.deadline = None;
            // A child that was only just forked has no tag yet.
            let own = command.pid;
            processes::kill_tree(|pid| Some(pid) == own || processes::command_of(pid) == Some(id));
        }
    }

    fn reap(&mut self) {
        const WNOHANG_ALL: usize = 0x4000_0001;
        let _ = sys::read_more(&self.child_signals, &mut Vec::new());
        if let Some(breach) = self.watchdog.check_disk(false) {
            self.kill(breach);
        }
        let mut exits = Vec::new();
        let mut any_left = true;
        let mut reaped = 0;
        while reaped < REAP_BATCH {
            let mut status = 0u32;
            match call!(nr::WAIT4, -1i32, &raw mut status, WNOHANG_ALL, 0) {
                Ok(pid @ 1..) => exits.extend(self.note_exit(pid as i32, status)),
                result => {
                    any_left = result != Err(sys::ECHILD);
                    break;
                }
            }
            reaped += 1;
        }
        if reaped == REAP_BATCH {
            sys::kill(1, sys::SIGCHLD);
        }
        let gone = self.remove_finished(any_left);
        // Send `Gone` before `Exited`, so that on seeing the exit the host knows whether jobs
        // remain.
        gone.into_iter()
            .for_each(|id| self.control.send(&Reply::Gone(id), &[]));
        for (id, exit) in exits {
            self.control.send(&Reply::Exited(id, exit), &[]);
        }
    }

    /// Says how a command ended, if `pid` was its own process.
    fn note_exit(&mut self, pid: i32, status: u32) -> Option<(u64, Exit)> {
        let (&id, _) = self
            .commands
            .iter()
            .find(|(_, command)| command.pid == Some(pid))?;
        self.finish_starting(id);
        let command = self.commands.get_mut(&id)?;
        (command.pid, command.deadline) = (None, None);
        if status != 0
            && command.cause.is_none()
            && let Some(breach) = self.watchdog.check_processes_now()
        {
            self.kill(breach);
        }
        let own = match status & 0x7f {
            0 => Exit::Code((status >> 8) as u8),
            sys::SIGXFSZ if self.watchdog.limits_disk() => Exit::Disk,
            signal => Exit::Signal(signal as u8),
        };
        Some((id, self.commands.get(&id)?.cause.unwrap_or(own)))
    }

    /// Forgets the commands that have no process left, and returns them.
    ///
    /// The topmost process of a tree is always a child of the init, and stays in `/proc` until the
    /// init reaps it. So a listing cannot miss a whole tree, however its members fork and exit.
    fn remove_finished(&mut self, any_left: bool) -> Vec<u64> {
        let mut alive = BTreeSet::new();
        if !any_left {
            self.watchdog.disarm();
        } else if (self.commands.values())
            .any(|command| command.pid.is_none() || command.cause.is_some())
        {
            for pid in processes::all() {
                let Some(id) = processes::command_of(pid) else {
                    continue;
                };
                alive.insert(id);
                // Kill a process that was still being forked when its tree was killed.
                if self
                    .commands
                    .get(&id)
                    .is_some_and(|command| command.cause.is_some())
                {
                    sys::kill(pid, sys::SIGKILL);
                }
            }
        }
        let finished = (self.commands).extract_if(.., |id, command| {
            command.pid.is_none() && !alive.contains(id)
        });
        finished.map(|(id, _)| id).collect()
    }

    /// Hands a client's connection to the host, with the command that the kernel says it came from.
    fn pass_on_call(&mut self) {
        if let Ok(connection) = socket::accept(&self.calls)
            && let Some(id) = socket::ask_about_peer(&connection, processes::command_of)
        {
            // If it cannot be sent, the client sees its connection close and says so.
            self.control
                .try_send(&Reply::Called(id), &[connection.raw()]);
        }
    }

    fn check_clocks(&mut self) {
        let now = sys::now();
        let passed = |time: Option<Micros>| time.is_some_and(|time| time <= now);
        while let Some((&id, _)) = self
            .commands
            .iter()
            .find(|(_, command)| passed(command.deadline))
        {
            self.kill((id, Exit::TimedOut));
        }
        if passed(self.watchdog.due()) {
            let dying = |id| {
                self.commands
                    .get(&id)
                    .is_none_or(|command| command.cause.is_some())
            };
            let memory_of = |id| self.commands.get(&id)?.memory;
            if let Some(breach) = self.watchdog.check(dying, memory_of) {
                self.kill(breach);
            }
        }
    }
}
