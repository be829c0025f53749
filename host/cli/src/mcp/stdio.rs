//! Serves one client, with a message on each line of stdin and stdout.

use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use anyhow::{Context as _, Result};
use futures::channel::mpsc::{self, Receiver, Sender};
use futures::executor::block_on;
use futures::{SinkExt, StreamExt};
use rmcp::ServiceExt;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use tokio::io::AsyncWriteExt;

use super::message::{self, LONGEST, Received};
use super::server::Server;

/// How long calls may go on once stdin has ended. Clients send SIGTERM after as little as 2 s,
/// which is less than rmcp would wait.
const LAST_CALLS: Duration = Duration::from_secs(1);

pub async fn serve(server: Server) -> Result<()> {
    let ((to_server, incoming), (mut outgoing, to_client)) = (mpsc::channel(0), mpsc::channel(0));
    let refusals = outgoing.clone();
    let read = async {
        let read = tokio::task::spawn_blocking(|| read_messages(to_server, refusals)).await?;
        tokio::time::sleep(LAST_CALLS).await;
        read.context("cannot read stdin")
    };
    let converse = async {
        let result = match server.serve((outgoing.clone(), incoming)).await {
            Ok(service) => service.waiting().await.map(drop).map_err(Into::into),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error).context("the MCP client did not start properly"),
        };
        outgoing.close_channel();
        result
    };
    tokio::select! {
        // A client that has closed stdout will close stdin too.
        (result, _gone) = futures::future::join(converse, write_messages(to_client)) => result,
        result = read => result,
    }
}

fn read_messages(
    mut to_server: Sender<ClientJsonRpcMessage>,
    mut refusals: Sender<ServerJsonRpcMessage>,
) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    while !stdin.fill_buf()?.is_empty() {
        let mut line = BufReader::new(Line(Some(&mut stdin)));
        let mut start = Vec::new();
        (&mut line)
            .take(LONGEST as u64 + 1)
            .read_to_end(&mut start)?;
        let received = match start.len() {
            _ if start.trim_ascii().is_empty() => Received::Ignored,
            0..=LONGEST => message::parse(&start),
            // Scan the rest of the line too, because some clients put the id last.
            _ => message::too_long(start.as_slice().chain(&mut line)),
        };
        io::copy(&mut line, &mut io::sink())?;
        let sent = match received {
            Received::Message(message) => block_on(to_server.send(*message)),
            Received::Refused(answer) => block_on(refusals.send(*answer)),
            Received::Ignored => Ok(()),
        };
        if sent.is_err() {
            break;
        }
    }
    Ok(())
}

/// Reads up to the next newline, which it consumes but does not return.
struct Line<R>(Option<R>);

impl<R: BufRead> Read for Line<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(reader) = &mut self.0 else {
            return Ok(0);
        };
        let available = reader.fill_buf()?;
        let end = available.iter().position(|&byte| byte == b'\n');
        let count = end.unwrap_or(available.len()).min(buffer.len());
        buffer[..count].copy_from_slice(&available[..count]);
        reader.consume(count);
        if end == Some(count) {
            reader.consume(1);
            self.0 = None;
        }
        Ok(count)
    }
}

async fn write_messages(mut messages: Receiver<ServerJsonRpcMessage>) -> io::Result<()> {
    let mut stdout = tokio::io::stdout();
    while let Some(message) = messages.next().await {
        let line = serde_json::to_string(&message)? + "\n";
        stdout.write_all(line.as_bytes()).await?;
        stdout.flush().await?;
    }
    Ok(())
}
