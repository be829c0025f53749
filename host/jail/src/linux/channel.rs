//! Packets and descriptors on the socket to the init.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::cmsg_space;
use rustix::fs::MemfdFlags;
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::wire::{HANDLES, IN_FILE, INLINE, MAX_HANDLES, MAX_PACKET, Reply, Request, Wire};

pub struct Packet {
    bytes: Vec<u8>,
    handles: Vec<OwnedFd>,
}

/// The packets that carry a request.
pub fn packets(request: &Request, mut handles: Vec<OwnedFd>) -> io::Result<Vec<Packet>> {
    let mut bytes = [vec![INLINE], request.encode()].concat();
    if bytes.len() > MAX_PACKET {
        let mut file = File::from(rustix::fs::memfd_create("request", MemfdFlags::CLOEXEC)?);
        file.write_all(&bytes[1..])?;
        file.rewind()?;
        handles.push(file.into());
        bytes = vec![IN_FILE];
    }
    let mut packets = Vec::new();
    while handles.len() > MAX_HANDLES {
        packets.push(Packet {
            bytes: vec![HANDLES],
            handles: handles.drain(..MAX_HANDLES).collect(),
        });
    }
    packets.push(Packet { bytes, handles });
    Ok(packets)
}

pub fn send(socket: BorrowedFd, packet: &Packet) -> io::Result<()> {
    let handles: Vec<_> = packet.handles.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_HANDLES))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    if !handles.is_empty() {
        rights.push(SendAncillaryMessage::ScmRights(&handles));
    }
    let bytes = [IoSlice::new(&packet.bytes)];
    retry_on_intr(|| rustix::net::sendmsg(socket, &bytes, &mut rights, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// Reads into `buffer`, and returns the length and the descriptors that came with it.
fn receive_bytes(socket: BorrowedFd, buffer: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(3))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let mut buffer = [IoSliceMut::new(buffer)];
    let flags = RecvFlags::CMSG_CLOEXEC;
    let received = retry_on_intr(|| rustix::net::recvmsg(socket, &mut buffer, &mut rights, flags))?;
    let mut handles = Vec::new();
    for message in rights.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            handles.extend(received);
        }
    }
    Ok((received.bytes, handles))
}

pub fn receive(socket: BorrowedFd) -> io::Result<(Reply, Option<OwnedFd>)> {
    let mut buffer = [0; 2 * MAX_PACKET];
    let (length, mut handles) = receive_bytes(socket, &mut buffer)?;
    let reply = Reply::decode(&buffer[..length]).ok_or_else(ended)?;
    Ok((reply, handles.pop()))
}

/// Sends the first request, on a socket that still blocks, and waits for the reply.
pub fn exchange(
    socket: &OwnedFd,
    request: &Request,
    handles: Vec<OwnedFd>,
) -> io::Result<(Reply, Option<OwnedFd>)> {
    for packet in packets(request, handles)? {
        send(socket.as_fd(), &packet)?;
    }
    receive(socket.as_fd())
}

pub fn ended() -> io::Error {
    io::Error::new(io::ErrorKind::BrokenPipe, "the jail has ended")
}

/// Fails with `EMFILE` if `handle` is missing: the kernel drops one that we have no room for.
pub fn expected(handle: Option<OwnedFd>) -> io::Result<OwnedFd> {
    handle.ok_or(rustix::io::Errno::MFILE.into())
}

pub fn os_error(errno: u32) -> io::Error {
    io::Error::from_raw_os_error(errno.cast_signed())
}
