use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use cohab_jail::{Exit, Jail, Root};

use crate::support::*;

#[tokio::test]
async fn shutdown_waits_until_every_process_is_gone() {
    let jail = host().await;
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = sh("setsid sleep 1000 & sleep 1000");
    command.extra.push(writer.into());
    let child = jail.spawn(command).await.unwrap();
    jail.shutdown().await;
    assert!(!child.has_jobs());
    assert_eq!(child.wait().await, Exit::JailEnded);
    assert_eq!((&reader).read(&mut [0]).unwrap(), 0);
    assert!(jail.tcp_socket(false).await.is_err());
}

#[tokio::test]
async fn dropping_a_jail_kills_it() {
    let jail = host().await;
    let (child, lines) = spawn(&jail, sh("sleep 1000")).await;
    drop(jail.jail);
    assert_eq!(lines.rest().await, "");
    assert_eq!(child.wait().await, Exit::JailEnded);
}

#[test]
fn a_jail_outlives_the_thread_that_started_it() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder
        .enable_all()
        .thread_keep_alive(std::time::Duration::ZERO)
        .build()
        .unwrap();
    runtime.block_on(async {
        let jail = host().await;
        assert_eq!(shell(&jail, "sleep 0.1; echo alive").await, "alive");
    });
}

/// The host process of the next test.
#[tokio::test]
#[ignore = "another test runs it"]
async fn hold_a_jail() {
    let storage = std::path::PathBuf::from(std::env::var_os("STORAGE").unwrap());
    let spec = cohab_jail::JailSpec::new(Root::Host, storage.join("upper"), storage.join("work"));
    let jail = Jail::start(spec).await.unwrap();
    let mut command = sh("setsid sleep 1000 & kill -STOP $$");
    command
        .extra
        .push(rustix::io::dup(std::io::stdout()).unwrap());
    let child = jail.spawn(command).await.unwrap();
    println!("\nready");
    child.wait().await;
}

#[test]
fn killing_the_host_leaves_no_process_and_no_mount() {
    let scratch = Scratch::new();
    scratch.spec(Root::Host);
    let mut host = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "hold_a_jail"])
        .env("STORAGE", &*scratch)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "ready"));
    host.kill().unwrap();
    host.wait().unwrap();
    // The jailed processes hold this pipe, so it ends only when they do.
    assert!(lines.next().is_none());
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap();
    assert!(!mounts.contains(scratch.to_str().unwrap()));
}

#[tokio::test]
async fn the_diagnosis_covers_every_limit() {
    let report = cohab_jail::diagnose().await;
    assert!(report.error.is_none(), "{report:?}");
    for subject in ["users", "time", "memory", "processes", "CPUs", "disk"] {
        assert!(
            report
                .findings
                .iter()
                .any(|finding| finding.subject == subject),
            "{subject}"
        );
    }
}

/// Runs on the machine that the next test makes.
#[tokio::test]
#[ignore = "another test runs it"]
async fn print_the_diagnosis() {
    println!("{}", cohab_jail::diagnose().await.error.unwrap());
}

#[test]
fn a_machine_that_forbids_jails_is_told_the_fix() {
    let diagnose = |script| run_in_namespaces(script, "print_the_diagnosis");
    // This limit belongs to the test's user namespace, and leaves room for the test alone.
    let message = diagnose("echo 1 > /proc/sys/user/max_user_namespaces");
    assert!(
        message.contains("Raise user.max_user_namespaces"),
        "{message}"
    );
    let message = diagnose("mount --bind /dev/null /proc/uptime");
    assert!(message.contains("systempaths=unconfined"), "{message}");
}
