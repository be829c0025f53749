//! A build whose every step is cached.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use cohab_tests::cohab_binary;

use crate::table::{Samples, Table, Target, mean_time};

const FILES: usize = 1000;
const DOCKERFILE: &str = "FROM host AS tools
WORKDIR /src
COPY . .
RUN cat */* | wc -c > size

FROM host
ARG NAME=app
ENV APP=/opt/$NAME
WORKDIR $APP
COPY --from=tools /src/size .
RUN mkdir data logs
COPY 0 data/
RUN ls data > index
CMD [\"cat\", \"index\"]
";

pub async fn run(table: &mut Table) -> Result<()> {
    let (store, context) = (tempfile::tempdir()?, tempfile::tempdir()?);
    fs::write(context.path().join("Dockerfile"), DOCKERFILE)?;
    fs::write(context.path().join(".dockerignore"), "**/*.pyc\n.git\n")?;
    for number in 0..FILES {
        let directory = context.path().join((number % 20).to_string());
        fs::create_dir_all(&directory)?;
        fs::write(directory.join(number.to_string()), vec![0; 50_000])?;
    }
    let mut command = Command::new(cohab_binary());
    command
        .args(["image", "build", "-t", "app"])
        .arg(context.path());
    command.env("COHAB_STORE", store.path());
    let first = command.output()?;
    ensure!(first.status.success(), "{first:?}");

    let mut build = async || {
        let output = command.output()?;
        ensure!(
            output.stdout == first.stdout && output.stderr.is_empty(),
            "{output:?}"
        );
        Ok(())
    };
    let mut times = Vec::new();
    for _ in 0..21 {
        times.push(mean_time(1, &mut build).await?);
    }
    let median = Samples::new(times).median().as_secs_f64() * 1000.0;
    let work = "`cohab image build`, cached: 13 instructions, and 1,000 files of 50 kB";
    table.value(work, median, " ms", Target::AtMost(100.0));
    Ok(())
}
