//! Random trees of guests, with pipes, messages, deadlines, kills, cancellation and close. The
//! results and the log must keep the eight invariants. Every third tree has native processes too.
//! `COHAB_SEEDS` says how many trees to try.

mod log;
mod scripts;

use std::collections::BTreeSet;
use std::time::Duration;

use cohab::{Error, Gate, Limits, Policy, Result, View};
use fastrand::Rng;
use tokio::time::{sleep, timeout};

use self::scripts::{NATIVE, PEERS, Scripts, Variables};
use crate::support::*;

/// How the owner treats one top-level process.
#[derive(Clone, Copy, Debug)]
enum Treatment {
    Wait,
    Deadline(Duration),
    Kill(Duration),
    Cancel(Duration),
}

/// How the sandbox ends.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    AfterAll,
    CloseAfter(Duration),
    ShutdownAfter(Duration),
}

/// The exit code and stdout, or none if the call was cancelled.
async fn run_process(
    view: View,
    program: &str,
    name: String,
    script: String,
    treatment: Treatment,
) -> Option<Result<(u8, String)>> {
    let mut launch = view.launch(program).name(name).arg(script);
    if let Treatment::Deadline(after) = treatment {
        launch = launch.timeout(after);
    }
    let run = async {
        let process = launch.process().await?;
        if let Treatment::Kill(after) = treatment {
            sleep(after).await;
            process.kill();
        }
        Ok((process.wait().await?, text(process.stdio().stdout())))
    };
    match treatment {
        Treatment::Cancel(after) => timeout(after, run).await.ok(),
        _ => Some(run.await),
    }
}

async fn try_seed(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let moment = |rng: &mut Rng| Duration::from_micros(rng.u64(1..40_000));
    let gate = [Gate::PerConnection, Gate::PerAgent][rng.usize(..2)];
    let mut builder = builder().allow("api.example.com").env("SHARED", "1");
    let (has_image, out) = (seed.is_multiple_of(3), tempfile::tempdir().unwrap());
    if has_image {
        let native = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/library/random/native");
        builder = builder.image("host").mount_read_only(native, "/native");
        builder = builder.mount(out.path(), "/out");
        // Each native shell adds a level.
        let mut limits = Limits::default();
        limits.depth = 32;
        builder = builder.limits(limits);
    }
    let sandbox = builder.gate(gate).create().await.unwrap();
    let (view, mut events) = (sandbox.view(), sandbox.events());
    let policy = sandbox.policy().clone();
    let mut scripts = Scripts::new(rng.fork(), has_image);
    let mut peers = Vec::new();
    for name in PEERS {
        peers.push(peer(&view, name).await);
    }

    let (mut processes, mut messages) = (Vec::new(), Vec::new());
    for index in 0..rng.usize(2..8) {
        if rng.u8(..4) == 0 {
            let (agent, script) = (rng.choice(&peers).unwrap().clone(), scripts.message());
            let patience = rng.bool().then(|| moment(&mut rng));
            let ask =
                async move { timeout(patience.unwrap_or(Duration::MAX), agent.ask(script)).await };
            messages.push(tokio::spawn(ask));
            continue;
        }
        let treatment = match rng.u8(..5) {
            0 | 1 => Treatment::Wait,
            2 => Treatment::Deadline(moment(&mut rng)),
            3 => Treatment::Kill(moment(&mut rng)),
            _ => Treatment::Cancel(moment(&mut rng)),
        };
        let variable = format!("VIEW{index}");
        let variables = Variables::shared().with(&variable);
        let script = match treatment {
            Treatment::Wait => scripts.finite(&variables) + "; print finished",
            _ => scripts.endless(&variables),
        };
        let view = view.with_env([(variable, "1")]).require(&policy).unwrap();
        let name = format!("top{index}");
        let program = ["probe-process", NATIVE][usize::from(scripts.picks_native())];
        let task = tokio::spawn(run_process(view, program, name.clone(), script, treatment));
        processes.push((name, treatment, task));
    }

    let ending = match rng.u8(..4) {
        0 => Ending::CloseAfter(moment(&mut rng)),
        1 => Ending::ShutdownAfter(moment(&mut rng)),
        _ => Ending::AfterAll,
    };
    // Once these are dropped, the agents finish their messages and end.
    let peers = (ending == Ending::AfterAll).then_some(peers);
    match ending {
        Ending::AfterAll => {}
        Ending::CloseAfter(after) => {
            sleep(after).await;
            soon(sandbox.close()).await.unwrap();
        }
        Ending::ShutdownAfter(after) => {
            sleep(after).await;
            soon(sandbox.shutdown(Duration::ZERO)).await.unwrap();
        }
    }

    // Invariants 5 and 7: each call returns, with what was done to it and nothing else.
    let mut results = Vec::new();
    for (name, treatment, task) in processes {
        let result = soon(task).await.unwrap();
        let is_expected = match (treatment, &result) {
            (Treatment::Wait, Some(Ok((0, stdout)))) => stdout.contains("finished\n"),
            (Treatment::Deadline(_), Some(Err(Error::TimedOut { .. }))) => true,
            (Treatment::Kill(_), Some(Ok((137, _)))) | (Treatment::Cancel(_), None) => true,
            (_, Some(Err(Error::Closed(_)))) => ending != Ending::AfterAll,
            _ => false,
        };
        assert!(is_expected, "{name}, {treatment:?}: {result:?}");
        results.extend(result.map(|result| (name, result.map(|(code, _)| code))));
    }
    for task in messages {
        match soon(task).await.unwrap() {
            Ok(Ok(_)) | Err(_) => {}
            Ok(Err(Error::Closed(_))) if matches!(ending, Ending::ShutdownAfter(_)) => {}
            Ok(Err(error)) => panic!("a message failed: {error}"),
        }
    }
    for peer in peers.into_iter().flatten() {
        soon(peer.finish()).await;
    }
    let mut files = None;
    if ending == Ending::AfterAll {
        soon(sandbox.settle()).await;
        let entries = view.list("/").await.unwrap().into_iter();
        files = Some(BTreeSet::from_iter(entries.map(|e| format!("/{}", e.name))));
        if has_image {
            let left = view.exec("sh", ["-c", "grep -l sleep /proc/*/comm"]).await;
            assert_eq!(text(left.unwrap().stdout), "");
        }
        soon(sandbox.close()).await.unwrap();
    }
    assert!(!out.path().join("late").exists());

    // Invariant 3.
    assert_eq!(sandbox.policy(), &policy);
    assert!(view.require(&Policy::default()).is_err());
    assert!(sandbox.infrastructure_error().is_none());

    let events = events_so_far(&mut events);
    log::check_variables(&events, has_image);
    if let Some(files) = files {
        log::check_files(&events, &files);
    }
    if gate == Gate::PerAgent {
        log::check_turns(&events);
    }
    log::check_lifetimes(&events);
    log::check_exits(&events, &results);
}

#[test]
fn trees_of_guests_keep_the_invariants() {
    let seeds = std::env::var("COHAB_SEEDS").map_or(100, |count| count.parse().unwrap());
    let runtimes = [
        tokio::runtime::Builder::new_current_thread(),
        tokio::runtime::Builder::new_multi_thread(),
    ];
    let runtimes = runtimes.map(|mut builder| builder.enable_all().build().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        runtimes[usize::from(seed % 4 != 0)].block_on(try_seed(seed));
    }
}
