//! The init's end of the socket to the host.

use alloc::vec::Vec;

use crate::socket;
use crate::sys::{self, Fd, call, nr};
use crate::wire::{CONTROL_FD, HANDLES, IN_FILE, INLINE, Reply, Request, Wire};

pub struct Control(());

impl Control {
    /// Keeps the socket, and lets go of all else that came from the host: descriptors, the
    /// terminal and ignored signals.
    pub fn inherited() -> Self {
        let _ = call!(nr::CLOSE_RANGE, 0, CONTROL_FD - 1, 0);
        if call!(nr::CLOSE_RANGE, CONTROL_FD + 1, u32::MAX, 0).is_err() {
            sys::exit(125);
        }
        let _ = call!(nr::SETSID);
        for signal in 1..=64 {
            let default = [0usize; 4];
            let _ = call!(nr::RT_SIGACTION, signal, default.as_ptr(), 0, 8);
        }
        sys::set_blocked_signals(1 << (sys::SIGCHLD - 1));
        Self(())
    }

    /// Waits for a request. `None` means that the host has gone.
    pub fn receive(&self) -> Option<(Request, Vec<Fd>)> {
        let mut handles = Vec::new();
        loop {
            let packet = socket::receive(CONTROL_FD, &mut handles).ok()?;
            let request = match packet.split_first()? {
                (&HANDLES, _) => continue,
                (&INLINE, request) => Request::decode(request),
                (&IN_FILE, _) => Request::decode(&sys::read_to_end(&handles.pop()?).ok()?),
                _ => None,
            };
            return Some((request?, handles));
        }
    }

    /// Ends the jail if the reply cannot be sent, since the host would wait for it for ever.
    pub fn send(&self, reply: &Reply, handles: &[i32]) {
        if !self.try_send(reply, handles) {
            sys::exit(0);
        }
    }

    pub fn try_send(&self, reply: &Reply, handles: &[i32]) -> bool {
        socket::send(CONTROL_FD, &reply.encode(), handles).is_ok()
    }
}
