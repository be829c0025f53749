//! When the host runs out of disk or descriptors, the guest ends and is not blamed.

use std::fs::File;

use cohab_tests::{cohab_binary, guest, host};
use tokio::process::Command;

use crate::command::{after, after_mounting, ask, ask_with, reply};
use crate::support::tree;

/// So few that the kernel refuses before cohab's own count of them does.
const FEW_DESCRIPTORS: &str = "ulimit -n 24; exec 3<&2 4<&2 5<&2 6<&2 7<&2 8<&2 9<&2";

/// The guest would have answered with an error number, had it seen one.
async fn expect_infrastructure(mut command: Command, cause: &str) {
    let output = command.output().await.unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success() && output.stdout.is_empty(),
        "{command:?}: {output:?}"
    );
    assert!(
        stderr.contains("infrastructure error") && stderr.contains(cause),
        "{command:?}: {stderr}"
    );
}

fn with_small_disk(options: &str, command: &Command) -> Command {
    after_mounting(
        &format!("mount -t tmpfs -o {options} small \"$TMPDIR\""),
        command,
    )
}

#[tokio::test]
async fn a_full_host_disk_ends_the_guest_on_every_path() {
    let temp = tree(&[]);
    for (options, calls) in [
        ("size=64k", "open h f wc; pwrite h 0 1000000"),
        ("size=4k", "stream f 4000; stream f 4000"),
        ("size=64k", "log /tmp/f 10000 0123456789"),
        ("nr_inodes=1", "write f x"),
        ("nr_inodes=1", "mkdir /tmp/d"),
        ("nr_inodes=3", "write f x; write g x"),
        ("nr_inodes=3", "mkdir d; mkdir e"),
        ("nr_inodes=3", "write f x; symlink f g"),
        ("nr_inodes=3", "write f x; link f g"),
    ] {
        let command = with_small_disk(options, &ask(temp.path(), calls));
        expect_infrastructure(command, "the host's disk is full").await;
    }
}

#[tokio::test]
async fn the_sandboxes_own_quota_is_still_an_error_number_on_a_small_disk() {
    let temp = tree(&[]);
    let calls = "open h f wc; pwrite h 0 1000000";
    let command = ask_with(&["--limit", "disk=1000"], temp.path(), calls);
    assert_eq!(
        reply(&mut with_small_disk("size=64k", &command)).await,
        "ENOSPC"
    );
}

#[tokio::test]
async fn a_guest_that_writes_through_its_launchers_stream_ends_too() {
    let temp = tree(&[]);
    let mut command = Command::new(cohab_binary());
    command.args(["exec", "sh", "-c", "seq 100000 > f; echo went on"]);
    command.env("TMPDIR", temp.path());
    expect_infrastructure(with_small_disk("size=64k", &command), "disk is full").await;
}

#[tokio::test]
async fn output_to_a_full_disk_is_the_hosts_fault_and_to_dev_full_is_not() {
    let temp = tree(&[]);
    let mut command = Command::new(cohab_binary());
    command
        .args(["exec", "seq", "100000"])
        .env("TMPDIR", temp.path());
    let setup = r#"mount -t tmpfs -o size=64k small "$TMPDIR"; exec > "$TMPDIR/out""#;
    expect_infrastructure(after_mounting(setup, &command), "disk is full").await;

    let full = File::options().write(true).open("/dev/full").unwrap();
    let child = command
        .stdout(full)
        .stderr(std::process::Stdio::piped())
        .spawn();
    let output = child.unwrap().wait_with_output().await.unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
}

#[tokio::test]
async fn running_out_of_host_descriptors_ends_the_guest() {
    host().program(guest("files")).await.unwrap();
    let temp = tree(&[]);
    for calls in ["write f x; hoard file f", "mkdir d; hoard listing d"] {
        let command = after(FEW_DESCRIPTORS, &ask(temp.path(), calls));
        expect_infrastructure(command, "no file descriptors left").await;
    }
}

#[tokio::test]
async fn a_temporary_directory_that_cannot_be_made_is_the_hosts_fault() {
    let temp = tree(&[]);
    let absent = temp.path().join("absent");
    for calls in ["write f x", "write /tmp/f x"] {
        expect_infrastructure(ask(&absent, calls), absent.to_str().unwrap()).await;
    }
}
