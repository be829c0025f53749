//! What cohab keeps in the temporary directory. These run the command, each with its own `TMPDIR`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use cohab_tests::{guest, host};
use tokio::process::Child;

use crate::command::{after, ask, reply};
use crate::support::{names, tree};

/// Starts a cohab that works until `stop` appears in its workspace, and finds that workspace.
async fn start_worker(temp: &Path, marker: &str) -> (Child, String) {
    let calls = format!("mkdir a; mkdir z; write a/token x; nest {marker} 3; count-until stop");
    let child = ask(temp, &calls).stdout(Stdio::piped()).spawn().unwrap();
    let found = async {
        loop {
            let is_marked = |name: &String| temp.join(name).join(marker).exists();
            match names(temp).into_iter().find(is_marked) {
                Some(name) => return name,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    (
        child,
        tokio::time::timeout(Duration::from_secs(120), found)
            .await
            .unwrap(),
    )
}

#[tokio::test]
async fn the_next_cohab_removes_what_a_killed_one_left_and_nothing_else() {
    let lookalike = "cohab-0123456789abcdef-01234567";
    let temp = tree(&["cohab-notes/f", &format!("{lookalike}/f")]);
    let temp = temp.path();
    let (live, live_dir) = start_worker(temp, "live").await;
    let (mut killed, killed_dir) = start_worker(temp, "killed").await;
    let mode = fs::metadata(temp.join(&live_dir))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o700);
    killed.kill().await.unwrap();
    assert!(temp.join(&killed_dir).exists());

    assert_eq!(reply(&mut ask(temp, "ls /")).await, "tmp");
    assert!(!temp.join(&killed_dir).exists());
    fs::write(temp.join(&live_dir).join("stop"), "").unwrap();
    assert_eq!(live.wait_with_output().await.unwrap().stdout, b"ok\n");
    assert_eq!(names(temp), [lookalike, "cohab-notes"]);
}

#[tokio::test]
async fn nothing_is_made_on_disk_until_a_guest_writes() {
    let temp = tree(&[]);
    let absent = temp.path().join("absent");
    assert_eq!(
        reply(&mut ask(&absent, "ls /tmp; write /dev/null x; stat /")).await,
        "directory"
    );
    assert_eq!(
        reply(&mut ask(temp.path(), "write f x; write /tmp/g x")).await,
        "ok"
    );
    assert!(names(temp.path()).is_empty());
}

#[tokio::test]
async fn a_write_past_the_file_size_ulimit_fails_and_the_host_lives() {
    // The limit would also apply to the code cache, so fill that first.
    host().program(guest("files")).await.unwrap();
    let under_ulimit = |calls: &str| after("ulimit -f 100", &ask(&std::env::temp_dir(), calls));
    for calls in [
        "open h f wc; pwrite h 0 1000000",
        "open h f wc; truncate h 1000000",
    ] {
        assert_eq!(reply(&mut under_ulimit(calls)).await, "EFBIG");
    }
    assert_eq!(
        reply(&mut under_ulimit("write f small; read f")).await,
        "small"
    );
}
