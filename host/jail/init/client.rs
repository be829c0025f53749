//! Stands in for a program of the host's: sends the call, does its input and output, and exits
//! with its code. The host never holds a descriptor that a command chose.

use alloc::vec::Vec;

use crate::socket;
use crate::sys::{self, Fd, Result, call, nr};
use crate::wire::{Bytes, Call, CallStep, Wire};

const SIGPIPE: u8 = 13;
const EAGAIN: u32 = 11;
const EPIPE: u32 = 32;

pub fn run(arguments: Vec<Bytes>, environment: Vec<Bytes>) -> u8 {
    let name = arguments.first().cloned().unwrap_or_default();
    let fail = |code, problem: &[u8]| {
        let _ = sys::write_all(2, &[&name[..], b": ", problem, b"\n"].concat());
        code
    };
    match call_host(arguments, environment) {
        Ok(Ending::Exit(code)) => code,
        Ok(Ending::WriteFailed(EPIPE)) => 0x80 | SIGPIPE,
        Ok(Ending::WriteFailed(_)) => fail(1, b"cannot write its output"),
        Ok(Ending::ReadFailed) => fail(1, b"cannot read its input"),
        Err(_) => fail(126, b"cohab did not run this program"),
    }
}

enum Ending {
    Exit(u8),
    ReadFailed,
    WriteFailed(u32),
}

fn call_host(arguments: Vec<Bytes>, environment: Vec<Bytes>) -> Result<Ending> {
    // Fill any closed standard descriptor with /dev/null, so the socket does not get its number.
    while let Ok(0..3) = call!(nr::OPENAT, sys::CWD, c"/dev/null".as_ptr(), sys::O_RDWR) {}
    let mut directory = alloc::vec![0; 4096];
    let length = call!(nr::GETCWD, directory.as_mut_ptr(), directory.len())?;
    directory.truncate(length - 1);
    let call = Call {
        arguments,
        environment,
        directory,
        // Setting the umask is the only way to read it. That is harmless, as this creates no file.
        umask: call!(nr::UMASK, 0)? as u32,
    };

    // Block SIGPIPE: the host refuses a call by closing the socket, which should print a message.
    sys::set_blocked_signals(1 << (SIGPIPE - 1));
    let host = socket::connect_for_call()?;
    send(&host, &call.encode())?;
    // Input is read only on request, since a loop around this command may want it.
    const IGNORED: i32 = -1;
    let mut wanted = 0;
    loop {
        let input = if wanted > 0 { 0 } else { IGNORED };
        let ready = sys::poll([host.raw(), input].into_iter(), None)?;
        if ready[0] {
            match receive(&host)? {
                CallStep::Read(most) => wanted = most,
                CallStep::Exit(code) => return Ok(Ending::Exit(code)),
                CallStep::Write(descriptor, bytes) => {
                    // Programs carry on when they cannot write to stderr.
                    if let Err(errno) = write(descriptor.into(), &bytes)
                        && (descriptor == 1 || errno == EPIPE)
                    {
                        return Ok(Ending::WriteFailed(errno));
                    }
                }
            }
        } else if ready[1] {
            let mut bytes = alloc::vec![0; wanted as usize];
            match call!(nr::READ, input, bytes.as_mut_ptr(), bytes.len()) {
                Err(EAGAIN) => continue,
                Err(_) => return Ok(Ending::ReadFailed),
                // Ignore a failure: if the host has finished, its last steps are still there to be
                // read.
                Ok(length) => drop(send(&host, &bytes[..length])),
            }
            wanted = 0;
        }
    }
}

/// Waits even if another process has made the descriptor non-blocking.
fn write(descriptor: i32, mut bytes: &[u8]) -> Result<()> {
    const POLLOUT: i32 = 4;
    while !bytes.is_empty() {
        match call!(nr::WRITE, descriptor, bytes.as_ptr(), bytes.len()) {
            Err(EAGAIN) => drop(call!(
                nr::PPOLL,
                [descriptor, POLLOUT].as_mut_ptr(),
                1,
                0,
                0,
                8
            )),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

fn send(host: &Fd, message: &[u8]) -> Result<()> {
    let length = (message.len() as u32).encode();
    sys::write_all(host.raw(), &[&length, message].concat())
}

fn receive(host: &Fd) -> Result<CallStep> {
    let length = u32::decode(&read_exactly(host, size_of::<u32>())?).ok_or(sys::EINVAL)?;
    CallStep::decode(&read_exactly(host, length as usize)?).ok_or(sys::EINVAL)
}

fn read_exactly(host: &Fd, length: usize) -> Result<Bytes> {
    let mut bytes = alloc::vec![0; length];
    let mut rest = &mut bytes[..];
    while !rest.is_empty() {
        match call!(nr::READ, host.raw(), rest.as_mut_ptr(), rest.len())? {
            0 => return Err(sys::ECANCELED),
            length => rest = &mut rest[length..],
        }
    }
    Ok(bytes)
}
