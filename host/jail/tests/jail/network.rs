use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn there_is_only_a_private_loopback() {
    let jail = host().await;
    let ours = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = ours.local_addr().unwrap().port();
    let script = format!(
        "from socket import *; print(if_nameindex(), gethostbyname(gethostname()), socket().connect_ex(('127.0.0.1', {port})))"
    );
    assert_eq!(
        output(&jail, python(&script)).await,
        format!("[(1, 'lo')] 127.0.0.1 {}", libc::ECONNREFUSED)
    );
}

#[tokio::test]
async fn the_host_serves_a_port_in_the_jail() {
    let jail = host().await;
    let listener = jail.listen(([127, 0, 0, 1], 80).into()).await.unwrap();
    let (_child, lines) = spawn(
        &jail,
        python("from socket import *; print(create_connection(('localhost', 80)).recv(9))"),
    )
    .await;
    listener
        .accept()
        .await
        .unwrap()
        .0
        .write_all(b"hello")
        .await
        .unwrap();
    assert_eq!(lines.rest().await, "b'hello'");
}

#[tokio::test]
async fn the_host_reaches_a_server_in_the_jail() {
    let jail = host().await;
    let script = "import socket; s = socket.create_server(('', 8000)); print(); s.accept()[0].send(b'hello')";
    let (_child, mut lines) = spawn(&jail, python(script)).await;
    lines.next().await;
    let socket = jail.tcp_socket(false).await.unwrap();
    let mut stream = socket.connect(([127, 0, 0, 1], 8000).into()).await.unwrap();
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    assert_eq!(text, "hello");
}

#[tokio::test]
async fn a_connection_is_traced_to_its_command() {
    let jail = host().await;
    let server = ([127, 0, 0, 1], 80).into();
    let listener = jail.listen(server).await.unwrap();
    for address in ["127.0.0.1", "::ffff:127.0.0.1"] {
        let script = format!("import socket; socket.create_connection(('{address}', 80)).recv(1)");
        let child = jail.spawn(python(&script)).await.unwrap();
        let (_stream, client) = listener.accept().await.unwrap();
        assert_eq!(
            jail.command_holding(client, server).await.unwrap(),
            Some(child.id())
        );
        child.kill().await;
        assert_eq!(jail.command_holding(client, server).await.unwrap(), None);
    }
}
