//! Sockets, and descriptors sent over them.

use alloc::vec::Vec;

use crate::sys::{EINVAL, Fd, O_CLOEXEC, O_NONBLOCK, Result, call, nr};
use crate::wire::{MAX_HANDLES, MAX_PACKET};

const AF_UNIX: usize = 1;
const AF_INET: usize = 2;
const AF_INET6: usize = 10;
const SOCK_STREAM: usize = 1;
const SOL_SOCKET: i32 = 1;
const SCM_RIGHTS: i32 = 1;

/// Where clients reach the init: an abstract name, which belongs to the network namespace.
const CALLS: &[u8] = b"\x01\0\0cohab-calls";

fn stream(family: usize, flags: usize) -> Result<Fd> {
    call!(nr::SOCKET, family, SOCK_STREAM | O_CLOEXEC | flags, 0).map(Fd::own)
}

pub fn tcp(ipv6: bool) -> Result<Fd> {
    stream(if ipv6 { AF_INET6 } else { AF_INET }, O_NONBLOCK)
}

pub fn raise_loopback() -> Result<()> {
    const SIOCSIFFLAGS: usize = 0x8914;
    const IFF_UP: u8 = 1;
    let socket = tcp(false)?;
    let mut request = [0u8; 40];
    request[..2].copy_from_slice(b"lo");
    request[16] = IFF_UP;
    call!(nr::IOCTL, socket.raw(), SIOCSIFFLAGS, request.as_ptr()).map(drop)
}

pub fn listen_for_calls() -> Result<Fd> {
    let socket = stream(AF_UNIX, O_NONBLOCK)?;
    call!(nr::BIND, socket.raw(), CALLS.as_ptr(), CALLS.len())?;
    call!(nr::LISTEN, socket.raw(), 128)?;
    Ok(socket)
}

pub fn connect_for_call() -> Result<Fd> {
    let socket = stream(AF_UNIX, 0)?;
    call!(nr::CONNECT, socket.raw(), CALLS.as_ptr(), CALLS.len())?;
    Ok(socket)
}

pub fn accept(listener: &Fd) -> Result<Fd> {
    call!(nr::ACCEPT4, listener.raw(), 0, 0, O_CLOEXEC | O_NONBLOCK).map(Fd::own)
}

/// Calls `about` with the connecting process's id, then checks that the id has not been reused.
pub fn ask_about_peer<T>(connection: &Fd, about: impl Fn(i32) -> Option<T>) -> Option<T> {
    const SO_PEERCRED: usize = 17;
    const SO_PEERPIDFD: usize = 77;
    const ENOPROTOOPT: u32 = 92;
    let option = |name: usize| {
        let (mut value, mut length) = ([0i32; 3], 12u32);
        let socket = connection.raw();
        call!(
            nr::GETSOCKOPT,
            socket,
            SOL_SOCKET,
            name,
            value.as_mut_ptr(),
            &raw mut length
        )
        .map(|_| value[0])
    };
    let answer = about(option(SO_PEERCRED).ok()?);
    match option(SO_PEERPIDFD).map(|raw| Fd::own(raw as usize)) {
        Ok(peer) => call!(nr::PIDFD_SEND_SIGNAL, peer.raw(), 0, 0, 0)
            .ok()
            .and(answer),
        // Before Linux 6.5 there is no `SO_PEERPIDFD`, so the id cannot be checked.
        Err(ENOPROTOOPT) => answer,
        Err(_) => None,
    }
}

/// A `cmsghdr` with its descriptors.
#[repr(C)]
struct Rights {
    length: usize,
    level: i32,
    kind: i32,
    handles: [i32; MAX_HANDLES],
}

const RIGHTS_HEADER: usize = 16;

impl Rights {
    fn new(handles: &[i32]) -> Self {
        Self {
            length: RIGHTS_HEADER + size_of_val(handles),
            level: SOL_SOCKET,
            kind: SCM_RIGHTS,
            handles: core::array::from_fn(|index| handles.get(index).copied().unwrap_or(-1)),
        }
    }
}

/// A `msghdr`.
#[repr(C)]
struct Header {
    name: [usize; 2],
    buffers: *const [usize; 2],
    buffer_count: usize,
    rights: *mut Rights,
    rights_length: usize,
    flags: i32,
}

impl Header {
    fn new(buffer: &[usize; 2], rights: &mut Rights, rights_length: usize) -> Self {
        Self {
            name: [0; 2],
            buffers: buffer,
            buffer_count: 1,
            rights,
            rights_length,
            flags: 0,
        }
    }
}

pub fn send(socket: i32, bytes: &[u8], handles: &[i32]) -> Result<()> {
    const MSG_NOSIGNAL: usize = 0x4000;
    let buffer = [bytes.as_ptr() as usize, bytes.len()];
    let mut rights = Rights::new(handles);
    let length = if handles.is_empty() { 0 } else { rights.length };
    let header = Header::new(&buffer, &mut rights, length);
    call!(nr::SENDMSG, socket, &raw const header, MSG_NOSIGNAL).map(drop)
}

/// Returns one packet, and appends its descriptors to `handles`.
pub fn receive(socket: i32, handles: &mut Vec<Fd>) -> Result<Vec<u8>> {
    const MSG_CMSG_CLOEXEC: usize = 0x4000_0000;
    const TRUNCATED: i32 = 0x28;
    let mut packet = Vec::<u8>::with_capacity(MAX_PACKET);
    let buffer = [packet.as_mut_ptr() as usize, MAX_PACKET];
    let mut rights = Rights::new(&[]);
    let mut header = Header::new(&buffer, &mut rights, size_of::<Rights>());
    let length = call!(nr::RECVMSG, socket, &raw mut header, MSG_CMSG_CLOEXEC)?;
    // SAFETY: the kernel has written that many bytes.
    unsafe { packet.set_len(length) };
    let received = &rights.handles[..(rights.length - RIGHTS_HEADER) / size_of::<i32>()];
    handles.extend(received.iter().map(|&raw| Fd::own(raw as usize)));
    if header.flags & TRUNCATED == 0 {
        Ok(packet)
    } else {
        Err(EINVAL)
    }
}
