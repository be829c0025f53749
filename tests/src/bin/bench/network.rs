//! HTTP on loopback: guests against a native hyper client.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use cohab::{Agent, Sandbox};
use cohab_tests::servers::HttpServer;
use cohab_tests::usage::resident_kib;
use futures::future::try_join_all;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::table::{Table, Target, interleave};

const GIB: u64 = 1 << 30;

pub async fn run(table: &mut Table) -> Result<()> {
    let server = HttpServer::start().await;
    large_body(table, &server).await?;
    warm_request(table, &server).await?;
    shared_gate(table, &server).await
}

async fn warm_request(table: &mut Table, server: &HttpServer) -> Result<()> {
    const REQUESTS: u32 = 1000;
    let (_sandbox, agents) = team(server, 1).await?;
    let native = Native::connect(server).await?;
    for (command, client) in [("repeat-sdk", "the SDK's client"), ("repeat", "wstd")] {
        let times = interleave(
            15,
            1,
            async || repeat(&agents, command, REQUESTS, server).await,
            async || native.download("/quiet", REQUESTS, 2).await,
        );
        let work = format!("1,000 HTTP requests on a warm connection, with {client}");
        table.ratio(&work, "hyper", times.await?, Target::AtMost(3.0));
    }
    Ok(())
}

async fn large_body(table: &mut Table, server: &HttpServer) -> Result<()> {
    let (_sandbox, agents) = team(server, 1).await?;
    let download = async |bytes: u64| {
        let url = server.url(&format!("/bytes?{bytes}"));
        ensure!(agents[0].ask(format!("download {url}")).await? == bytes.to_string());
        anyhow::Ok(())
    };
    download(1 << 20).await?;
    let before = resident_kib()?;
    let mut peak = before;
    let mut streaming = pin!(download(GIB));
    loop {
        let outcome = timeout(Duration::from_millis(5), &mut streaming).await;
        peak = peak.max(resident_kib()?);
        if let Ok(done) = outcome {
            break done?;
        }
    }
    let growth = (peak - before) as f64 / 1024.0;
    table.value(
        "memory growth while 1 GiB streams",
        growth,
        " MiB",
        Target::AtMost(16.0),
    );

    let native = Native::connect(server).await?;
    let path = format!("/bytes?{GIB}");
    let times = interleave(
        5,
        1,
        async || download(GIB).await,
        async || native.download(&path, 1, GIB).await,
    );
    table.ratio(
        "stream a 1 GiB response",
        "hyper",
        times.await?,
        Target::AtLeast(0.5),
    );
    Ok(())
}

async fn shared_gate(table: &mut Table, server: &HttpServer) -> Result<()> {
    let (_sandbox, together) = team(server, 64).await?;
    let (_sandboxes, apart): (Vec<_>, Vec<_>) = try_join_all((0..64).map(|_| team(server, 1)))
        .await?
        .into_iter()
        .unzip();
    let apart = apart.concat();
    let times = interleave(
        15,
        1,
        async || repeat(&together, "repeat-sdk", 50, server).await,
        async || repeat(&apart, "repeat-sdk", 50, server).await,
    );
    let work = "64 agents in one restricted sandbox, 50 requests each";
    table.ratio(work, "a sandbox each", times.await?, Target::AtLeast(0.9));
    Ok(())
}

async fn team(server: &HttpServer, size: usize) -> Result<(Sandbox, Vec<Agent>)> {
    let sandbox = cohab_tests::host()
        .sandbox()
        .allow(server.url(""))
        .create()
        .await?;
    let (view, program) = (sandbox.view(), cohab_tests::guest("net"));
    let agents = try_join_all((0..size).map(|_| view.agent(&program))).await?;
    Ok((sandbox, agents))
}

async fn repeat(agents: &[Agent], command: &str, times: u32, server: &HttpServer) -> Result<()> {
    let message = format!("{command} {times} {}", server.url("/quiet"));
    let replies = try_join_all(agents.iter().map(|agent| agent.ask(&message))).await?;
    ensure!(
        replies
            .iter()
            .all(|bytes| *bytes == (2 * times).to_string())
    );
    Ok(())
}

struct Native(Arc<Mutex<SendRequest<Empty<Bytes>>>>);

impl Native {
    async fn connect(server: &HttpServer) -> Result<Self> {
        let stream = TcpStream::connect(server.address()).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(Arc::new(Mutex::new(sender))))
    }

    /// Runs as a task, since waking the main thread for each response would slow the peer down.
    async fn download(&self, path: &str, times: u32, size: u64) -> Result<()> {
        let (mut sender, path) = (self.0.clone().lock_owned().await, path.to_owned());
        let task = tokio::spawn(async move {
            for _ in 0..times {
                let request = http::Request::get(&path).header("host", "127.0.0.1");
                sender.ready().await?;
                let mut body = sender
                    .send_request(request.body(Empty::new())?)
                    .await?
                    .into_body();
                let mut bytes = 0;
                while let Some(frame) = body.frame().await {
                    bytes += frame?.data_ref().map_or(0, |data| data.len() as u64);
                }
                ensure!(bytes == size);
            }
            Ok(())
        });
        task.await?
    }
}
