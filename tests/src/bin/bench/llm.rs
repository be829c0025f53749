//! A thousand `llm` agents against one, on a scripted model that takes a second per answer.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use cohab::{Host, Limits, View};
use cohab_tests::usage::resident_kib;
use futures::future::try_join_all;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, getrlimit, setrlimit};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::table::{Samples, Table, Target};

const AGENTS: u64 = 1000;
const ROUNDS: usize = 3;
const THINKING: Duration = Duration::from_secs(1);

pub async fn run(table: &mut Table) -> Result<()> {
    // Both ends of every connection are in this process.
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors)?;

    let host = cohab_tests::host();
    let model = serve_model()?;
    run_agents(&host, model, 1).await?;
    let before = resident_kib()?;
    let mut peak = before;
    let (mut many, mut one) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        one.push(run_agents(&host, model, 1).await?);
        many.push(tokio::select! {
            time = run_agents(&host, model, AGENTS) => time?,
            Err(error) = track_peak(&mut peak) => return Err(error),
        });
    }
    let times = (Samples::new(many), Samples::new(one));
    let work = "1,000 `llm` agents, 5 tool calls each";
    table.ratio(work, "one agent", times, Target::AtMost(2.0));
    let each = (peak - before) as f64 / AGENTS as f64 / 1024.0;
    let work = "Peak memory per working `llm` agent, with its commands and the server";
    table.value(work, each, " MiB", Target::AtMost(2.0));
    Ok(())
}

/// The time from creating a sandbox to closing it.
async fn run_agents(host: &Host, model: SocketAddr, count: u64) -> Result<Duration> {
    let mut limits = Limits::default();
    limits.guests = 4 * AGENTS;
    let start = Instant::now();
    let sandbox = (host.sandbox().limits(limits))
        .allow(model.to_string())
        .env("OPENAI_BASE_URL", format!("http://{model}/v1"))
        .env("MODEL", "scripted")
        .env("MAX_RETRIES", "0")
        .create()
        .await?;
    let tasks = (0..count).map(|index| tokio::spawn(converse(sandbox.view(), index)));
    try_join_all(tasks)
        .await?
        .into_iter()
        .collect::<Result<()>>()?;
    sandbox.close().await?;
    Ok(start.elapsed())
}

async fn converse(view: View, index: u64) -> Result<()> {
    let reply = view.agent("llm").await?.ask(format!("{index}.txt")).await?;
    ensure!(
        reply == "one\n2\nthree\n",
        "agent {index} answered {reply:?}"
    );
    Ok(())
}

fn serve_model() -> Result<SocketAddr> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(4096)?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let server = http1::Builder::new();
            tokio::spawn(server.serve_connection(TokioIo::new(stream), service_fn(answer)));
        }
    });
    Ok(address)
}

#[derive(Deserialize)]
struct Conversation {
    messages: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    content: Option<String>,
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    let Conversation { messages } = serde_json::from_slice(&body)?;
    let delta = next_turn(&messages).context("the conversation is empty")?;
    tokio::time::sleep(THINKING).await;
    let chunk = json!({"choices": [{"delta": delta, "finish_reason": "stop"}]});
    let response = Response::builder().header("content-type", "text/event-stream");
    Ok(response.body(format!("data: {chunk}\n\ndata: [DONE]\n\n").into())?)
}

/// Five calls on the file that the first message names, and then the last one's result.
fn next_turn(messages: &[Message]) -> Option<Value> {
    let path = messages.first()?.content.as_ref()?;
    let (name, arguments) = match messages.len() / 2 {
        0 => ("write_file", json!({"path": path, "content": "one\ntwo\n"})),
        1 => ("read_file", json!({"path": path})),
        2 => (
            "edit_file",
            json!({"path": path, "old_text": "two", "new_text": "2"}),
        ),
        3 => ("bash", json!({"command": format!("echo three >> {path}")})),
        4 => ("bash", json!({"command": format!("cat {path}")})),
        _ => return Some(json!({"content": messages.last()?.content})),
    };
    let function = json!({"name": name, "arguments": arguments.to_string()});
    Some(json!({"tool_calls": [{"index": 0, "function": function}]}))
}

async fn track_peak(peak: &mut u64) -> Result<Infallible> {
    loop {
        *peak = resident_kib()?.max(*peak);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
