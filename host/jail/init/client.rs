//! Stands in for a program of the host's: sends the call, and exits with the host's answer.

use alloc::vec::Vec;

use crate::socket;
use crate::sys::{self, Result, call, nr};
use crate::wire::{Bytes, Call, Wire};

pub fn run(arguments: Vec<Bytes>, environment: Vec<Bytes>) -> u8 {
    let name = arguments.first().cloned().unwrap_or_default();
    call_host(arguments, environment).unwrap_or_else(|_| {
        let _ = sys::write_all(
            2,
            &[&name[..], b": cohab did not run this program\n"].concat(),
        );
        126
    })
}

fn call_host(arguments: Vec<Bytes>, environment: Vec<Bytes>) -> Result<u8> {
    // A closed standard descriptor cannot be sent, so fill the gaps.
    while let Ok(0..3) = call!(nr::OPENAT, sys::CWD, c"/dev/null".as_ptr(), sys::O_RDWR) {}
    let mut directory = alloc::vec![0; 4096];
    let length = call!(nr::GETCWD, directory.as_mut_ptr(), directory.len())?;
    directory.truncate(length - 1);
    let message = Call {
        arguments,
        environment,
        directory,
    }
    .encode();

    // A refusal closes the socket, which should end in a message and not in SIGPIPE.
    const SIGPIPE: u32 = 13;
    sys::set_blocked_signals(1 << (SIGPIPE - 1));
    let host = socket::connect_for_call()?;
    socket::send(host.raw(), &(message.len() as u32).encode(), &[0, 1, 2])?;
    sys::write_all(host.raw(), &message)?;
    let mut answer = Vec::new();
    sys::read_more(&host, &mut answer)?;
    answer.first().copied().ok_or(sys::ECANCELED)
}
