//! An image's programs in the jail, against the machine's own and against bubblewrap.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cohab::{SandboxBuilder, View};
use cohab_tests::host;
use cohab_tests::usage::available_kib;
use tokio::process::Command;

use crate::setup::run_native;
use crate::table::Target::{AtLeast, AtMost};
use crate::table::{Table, interleave};

const IDLE: usize = 1000;
const PATH: &str = "/usr/bin:/bin";

/// Makes a repository of 2,000 files, and a C file of 300 functions.
const PROJECT: &str = r#"
    git init -q . && for d in $(seq 40); do mkdir $d; for f in $(seq 50); do echo $f >$d/$f; done; done
    (echo '#include <stdio.h>'; for n in $(seq 300); do
        echo "void f$n(int x) { for (int i = 0; i < x; i++) printf(\"%d\", i * $n); }"
    done; echo 'int main() {}') >main.c
    sleep 1 && git add . && git -c user.name=a -c user.email=a@example.com commit -qm start
"#;

/// What a coding agent and its judge might run.
const ROLLOUT: [&str; 10] = [
    "ls",
    "git log --oneline",
    "git status --short",
    "grep -rn f299 . --include '*.c'",
    "sed -n 1,40p main.c",
    "sed -i 's/i \\* 299/i + 299/' main.c",
    "echo note > notes.txt",
    "python3 -c \"assert 'i + 299' in open('main.c').read()\"",
    "gcc -fsyntax-only main.c",
    "git diff",
];

pub async fn run(table: &mut Table) -> Result<()> {
    let images = std::env::var_os("COHAB_TEST_IMAGES").context("run this with `make bench`")?;
    let root = PathBuf::from(images).join("debian");
    let archive = format!("{}.tar", root.display());
    let builder = host()
        .sandbox()
        .image(host().resolve_image(&archive).await?);
    commands(table, &builder).await?;

    let ours = async || {
        let sandbox = builder.clone().create().await?;
        jailed(&sandbox.view(), "/", &["true"]).await?;
        Ok(sandbox.close().await?)
    };
    let mut bwrap = Command::new("bwrap");
    bwrap.arg("--ro-bind").arg(&root);
    bwrap.args("/ --dev /dev --proc /proc --tmpfs /tmp --unshare-all /usr/bin/true".split(' '));
    let times = interleave(21, 10, ours, async || run_native(&mut bwrap).await).await?;
    let work = "with an image, create, run and close a sandbox";
    table.ratio(work, "bubblewrap", times, AtMost(1.5));

    rollouts(table, &builder, &root).await?;
    idle_memory(table, &builder).await
}

/// The peer copies only the repository, and shares the image read-only.
async fn rollouts(table: &mut Table, builder: &SandboxBuilder, root: &Path) -> Result<()> {
    let (setup, start) = (builder.clone().create().await?, tempfile::tempdir()?);
    setup.view().create_dir("/srv").await?;
    jailed(&setup.view(), "/srv", &["sh", "-c", PROJECT]).await?;
    unjailed(start.path(), &["sh", "-c", PROJECT]).await?;
    let task = host().sandbox().image(setup.snapshot_unnamed().await?);
    let ours = async || {
        let sandbox = task.clone().create().await?;
        for command in ROLLOUT {
            jailed(&sandbox.view(), "/srv", &["sh", "-c", command]).await?;
        }
        Ok(sandbox.close().await?)
    };
    let peer = async || {
        let copy = tempfile::tempdir()?;
        let mut cp = Command::new("cp");
        run_native(cp.arg("-a").arg(start.path().join(".")).arg(copy.path())).await?;
        for command in ROLLOUT {
            let mut bwrap = Command::new("bwrap");
            bwrap.arg("--ro-bind").arg(root).args(["/", "--bind"]);
            bwrap.arg(copy.path()).args(["/srv", "--chdir", "/srv"]);
            bwrap.args("--dev /dev --proc /proc --tmpfs /tmp --unshare-all /bin/sh -c".split(' '));
            run_native(bwrap.arg(command).env("PATH", PATH)).await?;
        }
        Ok(copy.close()?)
    };
    let times = interleave(11, 1, ours, peer).await?;
    let work = "a rollout of ten commands in a repository of 2,000 files";
    table.ratio(
        work,
        "a copy, and bubblewrap for each command",
        times,
        AtLeast(5.0),
    );
    Ok(setup.close().await?)
}

/// The image is built from this machine's packages, so both sides run the same programs.
async fn commands(table: &mut Table, builder: &SandboxBuilder) -> Result<()> {
    let sandbox = builder.clone().create().await?;
    let (view, dir) = (sandbox.view(), tempfile::tempdir()?);
    view.create_dir("/src").await?;
    jailed(&view, "/src", &["sh", "-c", PROJECT]).await?;
    unjailed(dir.path(), &["sh", "-c", PROJECT]).await?;
    let rows: [(_, &[_], _, _); 3] = [
        ("a native command in a live sandbox", &["true"], 100, 1.5),
        ("`git status` of 2,000 files", &["git", "status"], 10, 1.15),
        ("a C compile", &["gcc", "-O2", "main.c"], 1, 1.15),
    ];
    for (work, argv, batch, most) in rows {
        let ours = async || jailed(&view, "/src", argv).await;
        let peer = async || unjailed(dir.path(), argv).await;
        let times = interleave(15, batch, ours, peer).await?;
        table.ratio(work, "unjailed", times, AtMost(most));
    }
    Ok(sandbox.close().await?)
}

async fn idle_memory(table: &mut Table, builder: &SandboxBuilder) -> Result<()> {
    let before = available_kib()?;
    let mut sandboxes = Vec::new();
    for _ in 0..IDLE {
        let sandbox = builder.clone().create().await?;
        jailed(&sandbox.view(), "/", &["true"]).await?;
        sandboxes.push(sandbox);
    }
    let each = before.saturating_sub(available_kib()?) as f64 / 1024.0 / IDLE as f64;
    let work = "memory per idle sandbox with an image, of 1,000, the kernel's included";
    table.value(work, each, " MiB", AtMost(2.0));
    for sandbox in sandboxes {
        sandbox.close().await?;
    }
    Ok(())
}

async fn jailed(view: &View, dir: &str, argv: &[&str]) -> Result<()> {
    let launch = view.launch(argv[0]).args(argv[1..].iter().copied());
    let output = launch.cwd(dir).env("PATH", PATH).output().await?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.exit_code == 0, "{stderr}");
    Ok(())
}

async fn unjailed(dir: &Path, argv: &[&str]) -> Result<()> {
    // With a whole path, the standard library uses its fastest way to spawn.
    let mut command = Command::new(Path::new("/usr/bin").join(argv[0]));
    command.args(&argv[1..]).current_dir(dir);
    run_native(command.env_clear().env("PATH", PATH)).await
}
