//! A guest's TCP connection, with the non-blocking reads and writes that WASI's streams need.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::{Buf, BufMut, Bytes};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::access::Access;
use super::activity::Activity;
use super::failure::Failure;
use super::gate::Slot;
use super::loopback::Peer;
use super::stream::Stream;
use super::target::Host;
use crate::limits::Charge;

pub(crate) struct TcpConnection {
    stream: Stream,
    /// The destination, if the stream ends at the upstream proxy.
    proxied_to: Option<SocketAddr>,
    activity: Activity,
    done_reading: AtomicBool,
    sending: Mutex<Sending>,
    _slot: Slot,
    _buffer: Charge,
}

#[derive(Default)]
struct Sending {
    /// Whether a task is still writing. If so, that task carries out any shutdown when it finishes.
    in_background: bool,
    shut_down: bool,
}

impl Access {
    /// Asks the gate now, unless `peer` may be a guest's listener. The future dials the connection.
    pub fn connect(
        &self,
        peer: SocketAddr,
    ) -> Result<impl Future<Output = Result<Arc<TcpConnection>, Failure>> + use<>, Failure> {
        let buffer = self.charge_buffer()?;
        let (host, port) = (Host::address(peer.ip()), peer.port());
        let admitted = match self.network.private_loopback(&host, port) {
            Some(_) => None,
            None => Some(self.admit_connection(peer)?),
        };
        let access = self.clone();
        Ok(self.activity.run(async move {
            let dialled = match admitted {
                Some(admitted) => access.dial_socket(admitted, &host, port).await?,
                None => match access.open_socket_to_guest(&host, port).await? {
                    Some(guest) => guest,
                    None => access.open_socket_outside(&host, port).await?,
                },
            };
            let (stream, slot) = (dialled.stream, dialled.slot);
            let mut connection = TcpConnection::new(stream, access.activity, slot, buffer);
            connection.proxied_to = (dialled.peer == Peer::Proxy).then_some(peer);
            Ok(Arc::new(connection))
        }))
    }

    /// Pays for what the host holds for one connection.
    pub(super) fn charge_buffer(&self) -> Result<Charge, Failure> {
        Ok((self.allowance().memory).charge(TcpConnection::CHUNK as u64)?)
    }
}

impl TcpConnection {
    /// The most that one read or write moves.
    pub const CHUNK: usize = 64 << 10;

    pub(super) fn new(stream: Stream, activity: Activity, slot: Slot, buffer: Charge) -> Self {
        Self {
            stream,
            proxied_to: None,
            activity,
            done_reading: AtomicBool::new(false),
            sending: Mutex::default(),
            _slot: slot,
            _buffer: buffer,
        }
    }

    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.proxied_to.map_or_else(|| self.stream.peer_addr(), Ok)
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// What has arrived, which may be nothing. None at the end of the stream.
    pub fn read(&self, size: usize) -> io::Result<Option<Bytes>> {
        if self.done_reading.load(Relaxed) {
            return Ok(None);
        }
        let size = size.min(Self::CHUNK);
        let mut buffer = Vec::with_capacity(size).limit(size);
        match self.stream.try_read_buf(&mut buffer) {
            Ok(0) if size > 0 => Ok(None),
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(Some(buffer.into_inner().into())),
        }
    }

    pub async fn readable(&self) {
        if !self.done_reading.load(Relaxed) {
            // The next read reports any error.
            _ = self.stream.readable().await;
        }
    }

    pub fn shut_down_reading(&self) {
        self.done_reading.store(true, Relaxed);
    }

    /// Ends the stream after everything that was written.
    pub fn shut_down_writing(&self) {
        self.update_sending(|sending| sending.shut_down = true);
    }

    fn update_sending(&self, change: impl FnOnce(&mut Sending)) {
        let mut sending = self.sending.lock();
        change(&mut sending);
        if sending.shut_down && !sending.in_background {
            // This fails only if the connection is gone already.
            _ = rustix::net::shutdown(&self.stream, rustix::net::Shutdown::Write);
        }
    }

    /// Writes until `bytes` is empty or the system's buffer is full. A suspended guest writes none.
    fn write_what_fits(&self, bytes: &mut Bytes) -> io::Result<()> {
        let Ok(_step) = self.activity.step() else {
            return Ok(());
        };
        while !bytes.is_empty() {
            match self.stream.try_write(bytes) {
                Ok(written) => bytes.advance(written),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn write_rest(&self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            self.stream.writable().await?;
            // Wait for a step, or a suspension that begins during this poll would make the loop
            // spin.
            poll_fn(|cx| self.activity.poll_step(cx).map(drop)).await;
            self.write_what_fits(&mut bytes)?;
        }
        self.update_sending(|sending| sending.in_background = false);
        Ok(())
    }
}

/// The sending half. What the system cannot take at once is written by a task, since the guest
/// may go on to wait for the reply.
pub(crate) struct TcpWriter {
    connection: Arc<TcpConnection>,
    state: WriterState,
}

enum WriterState {
    Idle,
    Writing(AbortOnDropHandle<io::Result<()>>),
    Failed(io::ErrorKind),
}

impl TcpWriter {
    pub fn new(connection: Arc<TcpConnection>) -> Self {
        Self {
            connection,
            state: WriterState::Idle,
        }
    }

    /// How much `write` would take now. Fails with `BrokenPipe` after a shutdown.
    pub fn capacity(&mut self) -> io::Result<usize> {
        self.drained().now_or_never();
        match self.state {
            WriterState::Failed(kind) => Err(kind.into()),
            WriterState::Writing(_) => Ok(0),
            WriterState::Idle if self.connection.sending.lock().shut_down => {
                Err(io::ErrorKind::BrokenPipe.into())
            }
            WriterState::Idle => Ok(TcpConnection::CHUNK),
        }
    }

    /// `bytes` must be within the `capacity`.
    pub fn write(&mut self, mut bytes: Bytes) -> io::Result<()> {
        let written = self.connection.write_what_fits(&mut bytes);
        written.inspect_err(|error| self.state = WriterState::Failed(error.kind()))?;
        if !bytes.is_empty() {
            let connection = self.connection.clone();
            connection.update_sending(|sending| sending.in_background = true);
            let rest = async move { connection.write_rest(bytes).await };
            self.state = WriterState::Writing(self.connection.activity.spawn(rest));
        }
        Ok(())
    }

    /// Waits until the system has taken all that was written.
    pub async fn drained(&mut self) {
        if let WriterState::Writing(task) = &mut self.state {
            self.state = match task.await.unwrap_or_else(|error| Err(error.into())) {
                Ok(()) => WriterState::Idle,
                Err(error) => WriterState::Failed(error.kind()),
            };
        }
    }
}
