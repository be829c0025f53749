//! Shows the network layer the jail's loopback interface.

use std::io;
use std::net::SocketAddr;

use async_trait::async_trait;
use cohab_jail::Jail;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::network::Loopback;

#[async_trait]
impl Loopback for Jail {
    async fn socket(&self, ipv6: bool) -> io::Result<TcpSocket> {
        self.tcp_socket(ipv6).await
    }

    async fn connect(&self, peer: SocketAddr) -> io::Result<TcpStream> {
        self.tcp_socket(peer.is_ipv6()).await?.connect(peer).await
    }

    async fn listen(&self, local: SocketAddr) -> io::Result<TcpListener> {
        Jail::listen(self, local).await
    }

    async fn command_holding(
        &self,
        client: SocketAddr,
        server: SocketAddr,
    ) -> io::Result<Option<u64>> {
        Ok(Jail::command_holding(self, client, server)
            .await?
            .map(Into::into))
    }
}
