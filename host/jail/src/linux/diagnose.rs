//! Finds out what this machine allows, by starting a jail.

use std::fs;

use super::jail::Jail;
use super::{advice, cgroup};
use crate::command::{Command, Exit};
use crate::error::{Context, SpawnError, StartError};
use crate::report::{Finding, Report};
use crate::spec::{Ids, JailSpec, Root};

/// Starts a jail in the temporary directory, runs a command in it, and says how that went.
pub async fn diagnose() -> Report {
    let mut findings = Vec::new();
    let mut add = |subject, detail: &str| {
        findings.push(Finding {
            subject,
            detail: detail.into(),
        })
    };
    add(
        "kernel",
        &rustix::system::uname().release().to_string_lossy(),
    );
    let abi = advice::landlock_abi();
    add(
        "Landlock",
        &match abi {
            0..2 => "missing, so commands could read each other's variables".into(),
            2..9 => format!(
                "ABI {abi}; commands are kept apart, and can connect to a host's Unix socket in a mount"
            ),
            9.. => {
                format!("ABI {abi}; commands are kept apart, and away from the host's Unix sockets")
            }
        },
    );
    let ids = match try_jail().await {
        Ok(ids) => ids,
        Err(error) => {
            return Report {
                error: Some(error),
                findings,
            };
        }
    };
    add(
        "users",
        match ids {
            Ids::Single => {
                "one id, so a command cannot choose its user; newuidmap and a range in /etc/subuid and /etc/subgid give more"
            }
            Ids::Subordinate => "a range of ids, from newuidmap",
            Ids::Range => "a range of ids that no user of the machine has",
        },
    );
    add("time", "a deadline kills the command's whole tree");
    match cgroup::delegated() {
        Some(parent) => {
            add("memory", &format!("cgroup v2, in {}", parent.display()));
            add("processes", &format!("cgroup v2, in {}", parent.display()));
        }
        None => {
            add(
                "memory",
                "a watchdog, which can overshoot; no cgroup v2 is delegated",
            );
            add("processes", "RLIMIT_NPROC for each user, and a watchdog");
        }
    }
    add("CPUs", "processor affinity, which commands cannot change");
    add(
        "disk",
        "RLIMIT_FSIZE for each file, and a watchdog, which can overshoot",
    );
    Report {
        error: (abi < 2).then(advice::no_landlock),
        findings,
    }
}

async fn try_jail() -> Result<Ids, StartError> {
    let storage = tempfile::tempdir().context("make a temporary directory")?;
    let [upper, work] = ["upper", "work"].map(|name| storage.path().join(name));
    fs::create_dir(&upper)
        .and(fs::create_dir(&work))
        .context("make a temporary directory")?;
    let mut spec = JailSpec::new(Root::Layers(Vec::new()), upper, work.clone());
    spec.require_landlock = false;
    // The client is the one program that is sure to be there.
    spec.programs.push("probe".into());
    let result = match Jail::start(spec).await {
        Ok(jail) => {
            let ran = run_probe(&jail).await;
            jail.shutdown().await;
            ran.map(|()| jail.ids())
                .map_err(std::io::Error::other)
                .context("run a command")
        }
        Err(error) => Err(error),
    };
    // The kernel leaves these behind, with modes that stop an ordinary user from removing them.
    for directory in ["work", "work/incompat", "work/incompat/volatile"] {
        let _ = rustix::fs::chmod(work.join(directory), 0o700.into());
    }
    result
}

async fn run_probe(jail: &Jail) -> Result<(), SpawnError> {
    let child = jail.spawn(Command::new("/.cohab/bin/probe")).await?;
    tokio::select! {
        Some(mut call) = child.next_call() => drop(call.reply.exit(0).await),
        _ = child.wait() => {}
    }
    match child.wait().await {
        Exit::Code(0) => Ok(()),
        exit => Err(SpawnError::Invalid(format!("it ended with {exit:?}"))),
    }
}
