//! The bundled programs and the command, against their native peers.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use cohab::{Stdin, Stdout, View};
use cohab_tests::usage::resident_kib;
use cohab_tests::{cohab_binary, host};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::setup::{run_native, watched_sandbox};
use crate::table::Target::{AtLeast, AtMost};
use crate::table::{Table, interleave};

/// Debian's own, which starts faster than one behind a version manager.
const NATIVE_PYTHON: &str = "/usr/bin/python3";

pub async fn run(table: &mut Table) -> Result<()> {
    let sandbox = watched_sandbox().await?;
    let view = sandbox.view();

    let shell = memory_each(&view, "sh", "echo; read line").await?;
    table.value("memory per live shell", shell, " MiB", AtMost(1.0));
    let python = memory_each(&view, "python3", "print(flush=True); input()").await?;
    table.value("memory per live Python", python, " MiB", AtMost(8.0));

    let ours = async || guest(&view, "python3", "print(1)").await;
    let peer = async || run_native(Command::new(NATIVE_PYTHON).args(["-c", "print(1)"])).await;
    let times = interleave(21, 5, ours, peer).await?;
    table.ratio(
        "`python3 -c 'print(1)'`",
        "native CPython",
        times,
        AtLeast(3.0),
    );

    let ours =
        async || run_native(Command::new(cohab_binary()).args(["exec", "sh", "-c", "true"])).await;
    let jail = "--ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --unshare-all bash -c true";
    let peer = async || run_native(Command::new("bwrap").args(jail.split(' '))).await;
    let times = interleave(21, 5, ours, peer).await?;
    table.ratio(
        "the command `cohab exec sh -c true`",
        "bash in bubblewrap",
        times,
        AtMost(3.0),
    );

    git_status(table).await?;
    text_tools(table).await
}

async fn git_status(table: &mut Table) -> Result<()> {
    let dir = tempfile::tempdir()?;
    for number in 0..5000 {
        let (package, module) = (number / 200, number / 20 % 10);
        let parent = dir.path().join(format!("package{package}/module{module}"));
        std::fs::create_dir_all(&parent)?;
        let text = format!("value = {number}\n").repeat(100);
        std::fs::write(parent.join(format!("file{number}.py")), text)?;
    }
    // git reads a file again while it is as new as the index, so the files are made older.
    let script = "find . -type f -exec touch -d yesterday {} + && git init -q && git add -A &&
        git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -qm first &&
        echo >> package0/module0/file0.py && touch new";
    let mut bash = Command::new("bash");
    run_native(bash.args(["-c", script]).current_dir(dir.path())).await?;

    let sandbox = host().sandbox().dir(dir.path()).create().await?;
    let view = sandbox.view();
    let ours = async || guest(&view, "sh", "git status").await;
    let mut git = Command::new("git");
    git.arg("status").current_dir(dir.path());
    let times = interleave(21, 3, ours, async || run_native(&mut git).await).await?;
    let work = "`git status` on 5,000 files";
    table.ratio(work, "native git", times, AtMost(5.0));
    Ok(())
}

async fn text_tools(table: &mut Table) -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_log(&dir.path().join("log"), 100_000_000)?;
    let sandbox = host().sandbox().dir(dir.path()).create().await?;
    let view = sandbox.view();
    for script in [
        "sort log",
        "grep 'error.*7$' log",
        "sed 's/warning/note/' log",
    ] {
        let redirected = format!("{script} > out");
        let ours = async || guest(&view, "sh", &redirected).await;
        let mut bash = Command::new("bash");
        bash.args(["-c", &redirected])
            .current_dir(dir.path())
            .env("LC_ALL", "C");
        let times = interleave(3, 1, ours, async || run_native(&mut bash).await).await?;
        table.ratio(&format!("`{script}` on 100 MB"), "GNU", times, AtMost(5.0));
    }
    Ok(())
}

fn write_log(path: &Path, bytes: usize) -> Result<()> {
    let (mut rng, mut text) = (fastrand::Rng::with_seed(1), String::new());
    while text.len() < bytes {
        let level = ["info", "debug", "warning", "error"][rng.usize(..4)];
        let (id, user, millis) = (rng.u64(..), rng.u16(..), rng.u16(..2000));
        writeln!(
            text,
            "{id:016x} {level} request from user {user} took {millis}"
        )?;
    }
    Ok(std::fs::write(path, text)?)
}

/// In MiB. `script` prints a line and then waits for input.
async fn memory_each(view: &View, program: &str, script: &str) -> Result<f64> {
    const LIVE: usize = 200;
    let mut processes = Vec::new();
    let mut before = 0;
    for count in 0..=LIVE {
        let launch = view.launch(program).args(["-c", script]);
        let process = launch
            .stdin(Stdin::Piped)
            .stdout(Stdout::Stream)
            .process()
            .await?;
        if let Some(mut stdout) = process.stdio().take_stdout() {
            stdout.read_u8().await?;
        }
        processes.push(process);
        if count == 0 {
            before = resident_kib()?;
        }
    }
    Ok(resident_kib()?.saturating_sub(before) as f64 / 1024.0 / LIVE as f64)
}

async fn guest(view: &View, program: &str, script: &str) -> Result<()> {
    let output = view.exec(program, ["-c", script]).await?;
    ensure!(
        output.exit_code == 0,
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}
