//! `wasi:sockets`, on top of a guest's [`Access`].
//!
//! wasmtime-wasi's own sockets cannot be counted or tied to name rules, so only its generated
//! interfaces are used. The table holds this module's types under the resource types that those
//! interfaces name.

mod lookup;
mod tcp;
mod tcp_streams;
mod udp;

use std::net::{IpAddr, SocketAddr};

use wasmtime::component::{HasData, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::sockets::network::{
    self, ErrorCode, IpAddressFamily, IpSocketAddress,
};
use wasmtime_wasi::p2::bindings::sockets::{self as wit, instance_network};
use wasmtime_wasi::p2::{DynPollable, Network, Pollable, SocketError, SocketResult};

use crate::error::Error;
use crate::limits::Limit;
use crate::network::{Access, Failure};

/// What guests are told of the system's buffers. The system sizes them, whatever a guest asks for.
const BUFFER_SIZE: u64 = 64 << 10;
const DEFAULT_HOP_LIMIT: u8 = 64;

pub(crate) struct SocketsCtx {
    access: Access,
}

impl SocketsCtx {
    pub fn new(access: Access) -> Self {
        Self { access }
    }
}

pub(crate) struct SocketsView<'a> {
    pub ctx: &'a mut SocketsCtx,
    pub table: &'a mut ResourceTable,
}

struct Sockets;

impl HasData for Sockets {
    type Data<'a> = SocketsView<'a>;
}

pub(crate) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    view: fn(&mut T) -> SocketsView<'_>,
) -> wasmtime::Result<()> {
    network::add_to_linker::<T, Sockets>(linker, &Default::default(), view)?;
    instance_network::add_to_linker::<T, Sockets>(linker, view)?;
    wit::ip_name_lookup::add_to_linker::<T, Sockets>(linker, view)?;
    wit::tcp::add_to_linker::<T, Sockets>(linker, view)?;
    wit::tcp_create_socket::add_to_linker::<T, Sockets>(linker, view)?;
    wit::udp::add_to_linker::<T, Sockets>(linker, view)?;
    wit::udp_create_socket::add_to_linker::<T, Sockets>(linker, view)
}

/// A resource type of the generated interfaces, and what the table holds for it.
trait Backed: 'static {
    type By: Send + 'static;
}

impl Backed for Network {
    type By = ();
}

impl SocketsView<'_> {
    fn push<R: Backed>(&mut self, value: R::By) -> wasmtime::Result<Resource<R>> {
        Ok(Resource::new_own(self.table.push(value)?.rep()))
    }

    fn get<R: Backed>(&mut self, handle: &Resource<R>) -> SocketResult<&mut R::By> {
        Ok(self.table.get_mut(&Resource::new_borrow(handle.rep()))?)
    }

    fn delete<R: Backed>(&mut self, handle: Resource<R>) -> wasmtime::Result<()> {
        self.table
            .delete(Resource::<R::By>::new_own(handle.rep()))?;
        Ok(())
    }

    fn pollable<R: Backed<By: Pollable>>(
        &mut self,
        handle: Resource<R>,
    ) -> wasmtime::Result<Resource<DynPollable>> {
        wasmtime_wasi::p2::subscribe(self.table, Resource::<R::By>::new_borrow(handle.rep()))
    }
}

impl network::Host for SocketsView<'_> {
    fn convert_error_code(&mut self, error: SocketError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn network_error_code(
        &mut self,
        error: Resource<wasmtime::Error>,
    ) -> wasmtime::Result<Option<ErrorCode>> {
        let cause = self.table.get(&error)?.downcast_ref::<std::io::Error>();
        Ok(cause.map(ErrorCode::from))
    }
}

impl network::HostNetwork for SocketsView<'_> {
    fn drop(&mut self, network: Resource<Network>) -> wasmtime::Result<()> {
        self.delete(network)
    }
}

impl instance_network::Host for SocketsView<'_> {
    fn instance_network(&mut self) -> wasmtime::Result<Resource<Network>> {
        self.push(())
    }
}

/// Fails with the error that ends the guest, if the host is at fault.
fn error_code(failure: Failure) -> Result<ErrorCode, Error> {
    Ok(match failure {
        Failure::Host(error) => return Err(error),
        Failure::NotListening(_) | Failure::Upstream(_) => ErrorCode::ConnectionRefused,
        Failure::Denied(_) | Failure::Suspended => ErrorCode::AccessDenied,
        Failure::Limit(Error::Limit {
            limit: Some(Limit::Memory | Limit::TotalMemory),
            ..
        }) => ErrorCode::OutOfMemory,
        Failure::Limit(_) => ErrorCode::NewSocketLimit,
        Failure::BadDestination => ErrorCode::InvalidArgument,
        Failure::Unresolved(_) => ErrorCode::NameUnresolvable,
        Failure::LookupTimedOut => ErrorCode::TemporaryResolverFailure,
        Failure::ConnectTimedOut => ErrorCode::Timeout,
        Failure::Io(error) => error.into(),
        _ => ErrorCode::Unknown,
    })
}

impl From<Failure> for SocketError {
    fn from(failure: Failure) -> Self {
        error_code(failure).map_or_else(Self::trap, Self::from)
    }
}

/// WASI has no dual-stack sockets, so an IPv4-mapped address belongs to neither family.
fn in_family(address: IpSocketAddress, family: IpAddressFamily) -> SocketResult<SocketAddr> {
    let address = SocketAddr::from(address);
    match (family, address.ip()) {
        (IpAddressFamily::Ipv4, IpAddr::V4(_)) => Ok(address),
        (IpAddressFamily::Ipv6, IpAddr::V6(ip)) if ip.to_ipv4_mapped().is_none() => Ok(address),
        _ => Err(ErrorCode::InvalidArgument.into()),
    }
}

fn as_peer(address: IpSocketAddress, family: IpAddressFamily) -> SocketResult<SocketAddr> {
    let peer = in_family(address, family)?;
    if peer.port() == 0 || peer.ip().is_unspecified() {
        return Err(ErrorCode::InvalidArgument.into());
    }
    Ok(peer)
}

/// No socket option may be zero.
fn nonzero<T: Default + PartialEq>(value: T) -> SocketResult<T> {
    if value == T::default() {
        return Err(ErrorCode::InvalidArgument.into());
    }
    Ok(value)
}

fn apply_hop_limit(
    socket: impl std::os::fd::AsFd,
    family: IpAddressFamily,
    hops: u8,
) -> SocketResult<()> {
    use rustix::net::sockopt;
    Ok(match family {
        IpAddressFamily::Ipv4 => sockopt::set_ip_ttl(socket, hops.into()),
        IpAddressFamily::Ipv6 => sockopt::set_ipv6_unicast_hops(socket, Some(hops)),
    }?)
}
