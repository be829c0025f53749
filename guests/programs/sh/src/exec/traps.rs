//! Traps, and the signals that a script sends to itself. WASI has no others.

use std::cell::Cell;

use super::then::Then;
use crate::state::options::Switch;
use crate::state::{Exec, Shell, Unwind};

/// Signal names, indexed by their numbers on Linux.
pub const SIGNALS: [&str; 29] = [
    "EXIT", "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV",
    "USR2", "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU",
    "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH",
];
pub const KILL: u8 = 9;
pub const TERM: u8 = 15;

thread_local! {
    /// A signal that was sent to `$$`.
    pub static PENDING: Cell<Option<u8>> = const { Cell::new(None) };
}

pub fn signal_number(text: &str) -> Exec<u8> {
    let name = text.to_ascii_uppercase();
    let named = SIGNALS
        .iter()
        .position(|&signal| signal == name.trim_start_matches("SIG"));
    let number = named
        .or(text.parse().ok())
        .filter(|&number| number < SIGNALS.len());
    number
        .map(|number| number as u8)
        .ok_or_else(|| Unwind::failed(format!("{text}: invalid signal specification")))
}

impl Shell {
    pub(super) async fn run_trap(&mut self, action: String) -> Exec<()> {
        let (status, pipe_status) = (self.status, self.pipe_status.clone());
        let was_in_trap = std::mem::replace(&mut self.is_in_trap, true);
        let result = self.eval(action, Then::GoOn).await;
        (self.status, self.pipe_status, self.is_in_trap) = (status, pipe_status, was_in_trap);
        result.map(drop)
    }

    /// After a command has failed outside any condition.
    pub(super) async fn handle_failure(&mut self) -> Exec<()> {
        if let Some(action) = self.traps.get("ERR").filter(|_| !self.is_in_trap) {
            self.run_trap(action.clone()).await?;
        }
        if self.has(Switch::ErrExit) {
            Err(Unwind::Exit(self.status))
        } else {
            Ok(())
        }
    }

    pub(super) async fn handle_signal(&mut self) -> Exec<()> {
        match PENDING.get() {
            Some(signal) if self.subshells == 0 => {
                PENDING.set(None);
                Box::pin(self.receive(signal)).await
            }
            _ => Ok(()),
        }
    }

    pub async fn receive(&mut self, signal: u8) -> Exec<()> {
        if signal == KILL {
            self.traps.clear();
        }
        match self.traps.get(SIGNALS[usize::from(signal)]) {
            Some(action) => self.run_trap(action.clone()).await,
            None => Err(Unwind::Exit(128 + signal)),
        }
    }

    /// Ends this shell or subshell, and returns its exit code.
    pub async fn finish(&mut self, result: Exec) -> u8 {
        self.status = match self.report(result).await {
            Ok(status) | Err(Unwind::Exit(status) | Unwind::Return(status)) => status,
            Err(_) => 1,
        };
        if let Some(action) = self.traps.remove("EXIT")
            && let Err(Unwind::Exit(status)) = Box::pin(self.run_trap(action)).await
        {
            return status;
        }
        self.status
    }
}
