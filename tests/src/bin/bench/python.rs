//! Computation in the bundled Python, against native CPython of the same version.

use anyhow::{Context, Result, ensure};
use cohab_tests::host;
use tokio::process::Command;

use crate::table::Target::AtMost;
use crate::table::{Table, interleave};

const SCRIPT: &str = include_str!("workloads.py");
const WORKLOADS: [&str; 7] = [
    "calls", "floats", "objects", "dicts", "regex", "json", "sorting",
];
const VERSION: &str = "import sys; print(sys.version_info[:2])";

pub async fn run(table: &mut Table) -> Result<()> {
    let native = std::env::var_os("NATIVE_PYTHON").context("run this with `make bench`")?;
    let sandbox = host().sandbox().create().await?;
    let view = sandbox.view();
    let ours = async |args: [&str; 3]| anyhow::Ok(view.exec("python3", args).await?.stdout);
    let peer =
        async |args: [&str; 3]| anyhow::Ok(Command::new(&native).args(args).output().await?.stdout);
    let version = ["-c", VERSION, ""];
    ensure!(
        ours(version).await? == peer(version).await?,
        "the versions differ"
    );

    let mut product = 1.0;
    for name in WORKLOADS {
        let args = ["-c", SCRIPT, name];
        let answer = peer(args).await?;
        ensure!(
            !answer.is_empty() && ours(args).await? == answer,
            "{name} gives another answer"
        );
        let (ours, peer) = (
            async || ours(args).await.map(drop),
            async || peer(args).await.map(drop),
        );
        let times = interleave(5, 1, ours, peer).await?;
        product *= times.0.median().div_duration_f64(times.1.median());
        table.ratio(
            &format!("Python's compute: {name}"),
            "native CPython",
            times,
            AtMost(5.0),
        );
    }
    let mean = product.powf(1.0 / WORKLOADS.len() as f64);
    table.value(
        "Python's compute, geometric mean",
        mean,
        "× the time",
        AtMost(2.0),
    );
    Ok(sandbox.close().await?)
}
