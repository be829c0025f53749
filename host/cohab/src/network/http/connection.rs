//! One HTTP connection: the TLS handshake, and the task that drives it.

use std::task::{Context, Poll};
use std::time::Duration;

use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::TrySendError;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::task::AbortOnDropHandle;

use super::socket::{Control, Socket};
use super::upload::Upload;
use crate::network::activity::Activity;
use crate::network::dialer::Dialled;
use crate::network::failure::Failure;
use crate::network::gate::Slot;
use crate::network::loopback::Peer;
use crate::network::target::{Host, Origin, Scheme};
use crate::network::trust::Trust;

/// The most bytes of headers in a request or a response.
pub(crate) const MAX_HEAD: usize = 64 << 10;
pub(in crate::network) const MAX_HEADERS: usize = 256;

/// The most that hyper buffers in each direction.
pub(in crate::network) const BUFFER: usize = 256 << 10;

/// Dropping it closes the socket and frees its slot.
pub(in crate::network) struct Connection {
    pub origin: Origin,
    pub peer: Peer,
    sender: SendRequest<Upload>,
    control: Control,
    _driver: AbortOnDropHandle<()>,
    _slot: Slot,
}

impl Connection {
    pub async fn open(
        Dialled { stream, peer, slot }: Dialled,
        origin: &Origin,
        trust: &Trust,
        user: &Activity,
        timeout: Duration,
    ) -> Result<Self, Failure> {
        let (socket, control) = Socket::new(stream, user);
        let (sender, driver) = match origin.scheme {
            Scheme::Http => drive(socket).await?,
            Scheme::Https => {
                let name = match &origin.host {
                    Host::Name(name) => {
                        ServerName::try_from(name.clone()).map_err(|_| Failure::BadDestination)?
                    }
                    Host::Address(address) => (*address).into(),
                };
                let handshake = trust.connector().await?.connect(name, socket);
                let secured = user.timeout(timeout, handshake).await;
                let secured = secured.map_err(|_| Failure::ConnectTimedOut)?;
                drive(secured.map_err(|error| Failure::of_transport(&error))?).await?
            }
        };
        Ok(Self {
            origin: origin.clone(),
            peer,
            sender,
            control,
            _driver: driver,
            _slot: slot,
        })
    }

    /// Whether it would take a request now.
    pub fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    /// Waits until it would take a request. Fails if it has closed.
    pub async fn ready(&mut self) -> hyper::Result<()> {
        self.sender.ready().await
    }

    /// Sends `request` for `user`, whose activity the connection obeys until `release`.
    pub fn send(
        &mut self,
        user: &Activity,
        request: Request<Upload>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Upload>>>> {
        self.control.begin(user, &request.body().progress());
        self.sender.try_send_request(request)
    }

    /// Whether the system has taken all of the last request, or the connection has closed.
    pub fn is_sent(&self) -> bool {
        self.control.is_sent()
    }

    pub fn poll_sent(&self, cx: &Context<'_>) -> Poll<()> {
        self.control.poll_sent(cx)
    }

    /// Frees the connection for the next guest. None if it has closed, or still holds unsent bytes
    /// from the last guest.
    pub fn release(self) -> Option<Self> {
        let is_reusable = self.is_sent() && !self.sender.is_closed();
        is_reusable.then(|| {
            self.control.release();
            self
        })
    }
}

async fn drive(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> hyper::Result<(SendRequest<Upload>, AbortOnDropHandle<()>)> {
    let (sender, connection) = Builder::new()
        .max_buf_size(BUFFER)
        .max_header_size(MAX_HEAD)
        .max_headers(MAX_HEADERS)
        .handshake(TokioIo::new(stream))
        .await?;
    // The error can be ignored here, because it also reaches the request or body that it breaks.
    let driver = tokio::spawn(async move { _ = connection.await });
    Ok((sender, AbortOnDropHandle::new(driver)))
}
