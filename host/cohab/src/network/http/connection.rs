//! Opening a connection: the lookup, the dial and the TLS handshake.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::upload::Upload;
use crate::network::failure::Failure;
use crate::network::gate::Slot;
use crate::network::target::{Host, Origin, Scheme};
use crate::network::trust::Trust;
use crate::network::wire::Wire;

/// The most bytes of headers in a request or a response.
pub(crate) const MAX_HEAD: usize = 64 << 10;
const MAX_HEADERS: usize = 256;

/// The most that hyper buffers in each direction.
pub(super) const BUFFER: usize = 256 << 10;

/// How long one address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

/// Dropping it closes the socket and frees its slot.
pub(super) struct Connection {
    pub origin: Origin,
    pub peer: IpAddr,
    pub sender: SendRequest<Upload>,
    _driver: AbortOnDropHandle<()>,
    _slot: Slot,
}

impl Connection {
    /// `addresses` are those that the gate admitted, along with `slot`.
    pub async fn open(
        wire: &dyn Wire,
        trust: &Trust,
        origin: &Origin,
        (addresses, slot): (Vec<IpAddr>, Slot),
        patience: Duration,
    ) -> Result<Self, Failure> {
        let dialled = timeout(patience, dial_any(wire, addresses, origin.port)).await;
        let (stream, peer) = dialled.map_err(|_| Failure::ConnectTimedOut)??;
        let (sender, driver) = match origin.scheme {
            Scheme::Http => drive(stream).await?,
            Scheme::Https => {
                let name = match &origin.host {
                    Host::Name(name) => {
                        ServerName::try_from(name.clone()).map_err(|_| Failure::BadDestination)?
                    }
                    Host::Address(address) => (*address).into(),
                };
                let handshake = trust.connector().await?.connect(name, stream);
                let secured = timeout(patience, handshake).await;
                let secured = secured.map_err(|_| Failure::ConnectTimedOut)?;
                drive(secured.map_err(|error| Failure::of_transport(&error))?).await?
            }
        };
        Ok(Self {
            origin: origin.clone(),
            peer,
            sender,
            _driver: driver,
            _slot: slot,
        })
    }
}

/// Dials up to two addresses at a time, of different families if there are both, so that a
/// broken route for one family costs only the head start.
async fn dial_any(
    wire: &dyn Wire,
    mut addresses: Vec<IpAddr>,
    port: u16,
) -> io::Result<(TcpStream, IpAddr)> {
    let other_family = |ip: &IpAddr| ip.is_ipv4() != addresses[0].is_ipv4();
    if let Some(at) = addresses.iter().position(other_family) {
        addresses[1..=at].rotate_right(1);
    }
    let mut waiting = addresses.into_iter();
    let mut dialling = FuturesUnordered::new();
    let mut first_error = None;
    loop {
        dialling.extend(waiting.next().map(|ip| async move {
            let stream = wire.dial(SocketAddr::new(ip, port)).await?;
            io::Result::Ok((stream, ip))
        }));
        let room_for_more = dialling.len() < 2 && waiting.len() > 0;
        tokio::select! {
            biased;
            outcome = dialling.next() => match outcome {
                Some(Ok(connected)) => return Ok(connected),
                Some(Err(error)) => _ = first_error.get_or_insert(error),
                None => return Err(first_error.unwrap_or(io::ErrorKind::NotFound.into())),
            },
            () = tokio::time::sleep(HEAD_START), if room_for_more => {}
        }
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
    // An error also reaches the request or body that it breaks.
    let driver = tokio::spawn(async move { _ = connection.await });
    Ok((sender, AbortOnDropHandle::new(driver)))
}
