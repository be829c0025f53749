//! How many idle agents fit, and what each costs.

use anyhow::{Result, ensure};
use cohab::{Error, Host, Limits};
use cohab_tests::guest;
use cohab_tests::usage::resident_kib;

use crate::setup::crowd;
use crate::table::Table;
use crate::table::Target::{AtLeast, AtMost};

const MEASURED: usize = 5000;
const AIM: u32 = 50_000;

pub async fn run(table: &mut Table, is_dense: bool) -> Result<()> {
    let host = Host::builder().max_guests(AIM).dense(is_dense).build()?;
    let (setting, least) = match is_dense {
        true => (", on a dense host", 20_000.0),
        false => ("", 5000.0),
    };
    let program = host.program(guest("empty")).await?;
    let mut limits = Limits::default();
    (limits.guests, limits.total_memory) = (AIM.into(), 1 << 40);
    let sandbox = host.sandbox().limits(limits).create().await?;
    let view = sandbox.view();

    let _warm = crowd(&view, &program, 1).await?;
    let before = resident_kib()?;
    let mut agents = crowd(&view, &program, MEASURED).await?;
    let each = (resident_kib()? - before) as f64 / MEASURED as f64;
    table.value(
        &format!("memory per idle agent, with page tables{setting}"),
        each,
        " KiB",
        AtMost(100.0),
    );

    let refusal = loop {
        match view.agent(&program).await {
            Ok(agent) => agents.push(agent),
            Err(refusal) => break refusal,
        }
    };
    ensure!(
        matches!(refusal, Error::Limit { .. }),
        "the crowd ended with: {refusal}"
    );
    ensure!(agents[0].ask("still here").await? == "still here");
    table.value(
        &format!("live agents in one process{setting}"),
        agents.len() as f64,
        "",
        AtLeast(least),
    );
    Ok(())
}
