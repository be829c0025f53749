//! What a launch and a message cost, and whether that depends on how many guests are live.

use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cohab::{Agent, Program, Sandbox, View};
use cohab_tests::{guest, host};
use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};

use crate::floor::Floor;
use crate::setup::{crowd, watched_sandbox};
use crate::table::Target::AtMost;
use crate::table::{Samples, Table, interleave, mean_time};

/// On tokio's default runtime, where both sides pay for waking other threads.
pub async fn run(table: &mut Table) -> Result<()> {
    let floor = Arc::new(Floor::new(&guest("empty_process"))?);
    let as_a_task = async || {
        let floor = floor.clone();
        tokio::spawn(async move { floor.run().await }).await?
    };
    against_peers(table, "", as_a_task).await
}

/// On one thread, where nothing hides cohab's own costs.
pub fn run_on_one_thread(table: &mut Table) -> Result<()> {
    let floor = Floor::new(&guest("empty_process"))?;
    let work = async {
        against_peers(table, ", on one thread", async || floor.run().await).await?;
        against_a_small_crowd(table).await
    };
    tokio::task::block_in_place(|| {
        Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(work)
    })
}

async fn against_peers(
    table: &mut Table,
    setting: &str,
    floor: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let process = host().program(guest("empty_process")).await?;
    let sandbox = watched_sandbox().await?;
    let view = sandbox.view();
    let times = interleave(41, 200, async || launch(&view, &process).await, floor).await?;
    let work = format!("launch an empty program{setting}");
    table.ratio(&work, "bare wasmtime", times, AtMost(2.0));

    let (echo, channel) = (view.agent(guest("empty")).await?, echo_task());
    let round_trip = async || {
        let (reply, answer) = oneshot::channel();
        channel.send((String::from("ping"), reply)).await?;
        black_box(answer.await?);
        Ok(())
    };
    let times = interleave(41, 2000, async || message(&echo).await, round_trip).await?;
    let work = format!("a message to an agent and back{setting}");
    table.ratio(&work, "tokio channels", times, AtMost(5.0));
    Ok(())
}

async fn against_a_small_crowd(table: &mut Table) -> Result<()> {
    let process = host().program(guest("empty_process")).await?;
    let agent = host().program(guest("empty")).await?;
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
