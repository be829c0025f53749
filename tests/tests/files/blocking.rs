//! Nothing that a guest opens, reads or writes can stall the thread that other guests need.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use cohab_tests::{cohab_binary, host};
use rustix::pty::{self, OpenptFlags};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use crate::support::{Scene, io_kind, tree};

#[tokio::test]
async fn opening_a_file_that_another_process_has_leased_fails_at_once() {
    const HOLD_LEASE: &str = "
import fcntl, signal, sys
signal.signal(signal.SIGIO, signal.SIG_IGN)
file = open(sys.argv[1], 'r+')
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
sys.stdin.read()";
    let work = tree(&["leased"]);
    let scene = Scene::of(host().sandbox().dir(work.path())).await;
    let mut holder = Command::new("python3");
    holder
        .args(["-c", HOLD_LEASE])
        .arg(work.path().join("leased"));
    let mut holder = holder
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    holder.stdout.as_mut().unwrap().read_u8().await.unwrap();

    // An open that waited would succeed, once the kernel had broken the lease.
    let refusal = scene.ask("write leased x").await;
    assert!(refusal.contains("temporarily unavailable"), "{refusal}");
    assert_eq!(
        io_kind(scene.view.read("leased").await),
        std::io::ErrorKind::WouldBlock
    );
    holder.wait().await.unwrap();
    scene.expect("read leased => leased").await;
}

/// Each kind of stream that can fill up: the end for cohab, and the other.
fn idle_streams() -> [(&'static str, OwnedFd, OwnedFd); 3] {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&master, flags).unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    let (near, far) = UnixStream::pair().unwrap();
    [
        ("terminal", terminal, master),
        ("pipe", writer.into(), reader.into()),
        ("socket", near.into(), far.into()),
    ]
}

#[tokio::test]
async fn guests_whose_output_nobody_reads_leave_the_others_running() {
    for (kind, output, _unread) in idle_streams() {
        let mut command = Command::new(cohab_binary());
        let script = "yes & yes & yes & yes & sleep 1; echo alive >&2";
        command
            .args(["exec", "sh", "-c", script])
            .env("TOKIO_WORKER_THREADS", "1");
        command.stdout(File::from(output)).stderr(Stdio::piped());
        let mut child = command
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut said = [0; 6];
        let read = child.stderr.as_mut().unwrap().read_exact(&mut said);
        tokio::time::timeout(Duration::from_secs(200), read)
            .await
            .expect(kind)
            .unwrap();
        assert_eq!(&said, b"alive\n", "{kind}");
    }
}
