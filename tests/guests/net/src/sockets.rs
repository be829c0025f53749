//! Lookups, TCP and UDP through `std::net`.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream, ToSocketAddrs, UdpSocket};

use anyhow::Result;

pub fn lookup(name: &str) -> Result<String> {
    let found = (name, 1)
        .to_socket_addrs()?
        .map(|peer| peer.ip().to_string());
    Ok(found.collect::<Vec<_>>().join(" "))
}

/// Sends `text`, ends the stream, and gives all that comes back.
pub fn tcp(address: &str, text: &str) -> Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(text.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}

/// Writes until the host takes no more, and counts the bytes.
pub fn flood(address: &str) -> Result<(TcpStream, usize)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_nonblocking(true)?;
    let written = crate::fill(|block| match stream.write(block) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        written => Ok(written?),
    })?;
    Ok((stream, written))
}

/// Sends `text`, and gives the first datagram that arrives.
pub fn udp(address: &str, text: &str) -> Result<String> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.send_to(text.as_bytes(), address)?;
    receive(&socket)
}

pub fn udp_connected(address: &str, text: &str) -> Result<String> {
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    socket.connect(address)?;
    socket.send(text.as_bytes())?;
    receive(&socket)
}

fn receive(socket: &UdpSocket) -> Result<String> {
    let mut buffer = [0; 2048];
    let (length, _) = socket.recv_from(&mut buffer)?;
    Ok(str::from_utf8(&buffer[..length])?.to_owned())
}
