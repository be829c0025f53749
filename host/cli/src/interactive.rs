//! Connects the user's terminal to a native process's terminal.

use std::io::{self, IsTerminal};

use anyhow::{Context as _, Result};
use cohab::{Launch, Process};
use rustix::stdio::{stdin, stdout};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::terminal;

/// Whether the user is typing at a terminal that also shows all output.
pub fn is_at_terminal() -> bool {
    io::stdout().is_terminal() && io::stderr().is_terminal() && has_keyboard()
}

/// Whether stdin is a terminal with another job in the foreground. Reading it would stop this
/// process.
pub fn is_in_background() -> bool {
    termios::tcgetpgrp(stdin()).is_ok() && !has_keyboard()
}

/// Whether this is the terminal's foreground job. A background job that changed the terminal's mode
/// would be stopped.
fn has_keyboard() -> bool {
    termios::tcgetpgrp(stdin()) == Ok(rustix::process::getpgrp())
}

/// The rows and columns of stdout, or the usual ones if it has none.
fn size() -> (u16, u16) {
    match termios::tcgetwinsize(stdout()) {
        Ok(size) if size.ws_row > 0 && size.ws_col > 0 => (size.ws_row, size.ws_col),
        _ => (24, 80),
    }
}

/// While this lives, every key goes to the process, Ctrl-C too.
pub struct Interactive {
    /// The mode to go back to.
    cooked: Option<Termios>,
    resized: Signal,
}

impl Interactive {
    pub fn start(launch: Launch) -> Result<(Self, Launch)> {
        let resized = signal(SignalKind::window_change()).context("cannot watch the terminal")?;
        let enter_raw_mode = || -> io::Result<Termios> {
            let cooked = termios::tcgetattr(stdin())?;
            let mut raw = cooked.clone();
            raw.make_raw();
            termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
            terminal::set_raw(true);
            Ok(cooked)
        };
        let cooked = has_keyboard().then(enter_raw_mode).transpose();
        let cooked = cooked.context("cannot change the terminal's mode")?;
        let (rows, columns) = size();
        Ok((Self { cooked, resized }, launch.terminal(rows, columns)))
    }

    /// Waits for the process, and meanwhile keeps its terminal as large as the user's.
    pub async fn wait(mut self, process: &Process) -> cohab::Result<u8> {
        loop {
            tokio::select! {
                code = process.wait() => return code,
                Some(()) = self.resized.recv() => {
                    let (rows, columns) = size();
                    process.resize(rows, columns)?;
                }
            }
        }
    }
}

impl Drop for Interactive {
    fn drop(&mut self) {
        if let Some(cooked) = &self.cooked {
            // It fails only if the terminal is gone.
            let _ = termios::tcsetattr(stdin(), OptionalActions::Now, cooked);
            terminal::set_raw(false);
        }
    }
}
