//! What a launch and a message cost, and whether that depends on how many guests are live.

use std::hint::black_box;

use anyhow::{Result, ensure};
use cohab::{Agent, Program, Sandbox, View};
use cohab_tests::{guest, host};
use tokio::sync::{mpsc, oneshot};

use crate::floor::Floor;
use crate::setup::{crowd, watched_sandbox};
use crate::table::Target::AtMost;
use crate::table::{Samples, Table, interleave, mean_time};

/// On one thread, so that neither side is timed waking another.
pub async fn run(table: &mut Table) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let work = move || runtime.block_on(measure(table));
    std::thread::scope(|scope| scope.spawn(work).join().expect("the benchmark panicked"))
}

async fn measure(table: &mut Table) -> Result<()> {
    let process = host().program(guest("empty_process")).await?;
    let agent = host().program(guest("empty")).await?;
    let sandbox = watched_sandbox().await?;
    let view = sandbox.view();

    let floor = Floor::new(&guest("empty_process"))?;
    let ours = async || launch(&view, &process).await;
    let times = interleave(41, 200, ours, async || floor.run().await).await?;
    table.ratio(
        "launch an empty program",
        "bare wasmtime",
        times,
        AtMost(2.0),
    );

    let (echo, channel) = (view.agent(&agent).await?, echo_task());
    let round_trip = async || {
        let (reply, answer) = oneshot::channel();
        channel.send((String::from("ping"), reply)).await?;
        black_box(answer.await?);
        Ok(())
    };
    let times = interleave(41, 2000, async || message(&echo).await, round_trip).await?;
    table.ratio(
        "a message to an agent and back",
        "tokio channels",
        times,
        AtMost(5.0),
    );

    let (mut few, mut many) = (Costs::default(), Costs::default());
    for _ in 0..5 {
        few.measure(100, &process, &agent).await?;
        many.measure(5000, &process, &agent).await?;
    }
    let works = ["a launch", "a message", "closing, per guest"];
    for (work, (many, few)) in works.into_iter().zip(many.0.into_iter().zip(few.0)) {
        let times = (Samples::new(many), Samples::new(few));
        table.ratio(
            &format!("{work}, with 5,000 live guests"),
            "with 100",
            times,
            AtMost(1.5),
        );
    }
    Ok(())
}

#[derive(Default)]
struct Costs([Vec<std::time::Duration>; 3]);

impl Costs {
    async fn measure(&mut self, live: u32, process: &Program, agent: &Program) -> Result<()> {
        let sandbox: Sandbox = watched_sandbox().await?;
        let view = sandbox.view();
        let mut agents = crowd(&view, agent, live as usize).await?;
        let [launches, messages, closes] = &mut self.0;
        launches.push(mean_time(1000, &mut async || launch(&view, process).await).await?);
        messages.push(mean_time(10_000, &mut async || message(&agents[0]).await).await?);
        let mut close = async || {
            agents.clear();
            Ok(sandbox.close().await?)
        };
        closes.push(mean_time(1, &mut close).await? / live);
        Ok(())
    }
}

async fn launch(view: &View, program: &Program) -> Result<()> {
    ensure!(view.launch(program).output().await?.exit_code == 0);
    Ok(())
}

async fn message(echo: &Agent) -> Result<()> {
    ensure!(echo.ask("ping").await? == "ping");
    Ok(())
}

fn echo_task() -> mpsc::Sender<(String, oneshot::Sender<String>)> {
    let (sender, mut inbox) = mpsc::channel::<(_, oneshot::Sender<_>)>(16);
    tokio::spawn(async move {
        while let Some((text, reply)) = inbox.recv().await {
            reply.send(text).ok();
        }
    });
    sender
}
