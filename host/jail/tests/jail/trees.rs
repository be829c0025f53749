use std::time::Duration;

use cohab_jail::{Exit, Jail};

use crate::support::*;

async fn sleepers(jail: &Jail) -> usize {
    shell(jail, "cat /proc/[0-9]*/comm 2>/dev/null; true")
        .await
        .matches("sleep")
        .count()
}

#[tokio::test]
async fn wait_returns_before_jobs_end_and_wait_all_after() {
    let jail = host().await;
    let (child, mut lines) = spawn(&jail, sh("sleep 1000 & echo $!")).await;
    assert_eq!(child.wait().await, Exit::Code(0));
    assert!(child.has_jobs());
    shell(&jail, &format!("kill {}", lines.next().await)).await;
    child.wait_all().await;
    assert!(!child.has_jobs());

    let alone = jail.spawn(sh("true")).await.unwrap();
    alone.wait().await;
    assert!(!alone.has_jobs());
}

#[tokio::test]
async fn a_kill_ends_daemons_too_and_spares_other_commands() {
    let jail = host().await;
    let other = jail.spawn(sh("exec sleep 1000")).await.unwrap();
    // The daemon tries to shed its tag as well.
    let script =
        "(setsid env -i bash -c 'ulimit -x 5; trap \"\" HUP TERM; sleep 1000 &' &); sleep 1000";
    let child = jail.spawn(sh(script)).await.unwrap();
    until(async || sleepers(&jail).await == 3).await;
    child.kill().await;
    assert_eq!(child.wait().await, Exit::Killed);
    assert_eq!(sleepers(&jail).await, 1);
    assert!(other.has_jobs());
}

#[tokio::test]
async fn no_member_of_a_killed_tree_sees_another_die() {
    let jail = host().await;
    // Parents wait for children, and readers for writers that started before them.
    let script = "for i in 1 2 3 4 5 6 7 8; do
        (sleep 1000; echo parent) &
        sleep 1000 | (read x; echo reader) &
    done; wait; echo shell";
    for _ in 0..5 {
        let (child, lines) = spawn(&jail, sh(script)).await;
        until(async || sleepers(&jail).await == 16).await;
        child.kill().await;
        assert_eq!(lines.rest().await, "");
    }
}

#[tokio::test]
async fn a_process_that_keeps_changing_its_id_is_killed() {
    let jail = host_with(|spec, _| spec.limits.processes = Some(200)).await;
    let script = "import os\nprint('go')\nfor _ in range(5000):\n if os.fork(): os._exit(0)\n os.setsid()\nprint('escaped')";
    let (child, mut lines) = spawn(&jail, python(script)).await;
    assert_eq!(lines.next().await, "go");
    child.kill().await;
    assert_eq!(shell(&jail, "set -- /proc/[0-9]*; echo $#").await, "2");
}

#[tokio::test]
async fn a_timeout_kills_the_tree_but_not_the_jobs_of_a_finished_command() {
    let jail = host().await;
    let mut slow = sh("sleep 1000 & sleep 1000");
    slow.timeout = Some(Duration::from_millis(50));
    assert_eq!(run(&jail, slow).await.0, Exit::TimedOut);

    let mut quick = sh("sleep 1000 &");
    quick.timeout = Some(Duration::from_secs(2));
    let child = jail.spawn(quick).await.unwrap();
    let exit = child.wait().await;
    tokio::time::sleep(Duration::from_millis(2200)).await;
    // On a stalled machine the shell itself may be too late.
    assert!(exit == Exit::TimedOut || child.has_jobs());
}

#[tokio::test]
async fn a_cancelled_spawn_leaves_nothing() {
    let jail = host().await;
    for paused in [None, Some(jail.pause().await.unwrap())].into_iter().rev() {
        tokio::select! {
            biased;
            _ = jail.spawn(sh("exec sleep 1000")) => unreachable!(),
            () = async {} => {}
        }
        drop(paused);
        until(async || shell(&jail, "set -- /proc/[0-9]*; echo $#").await == "2").await;
    }
}

#[tokio::test]
async fn a_pause_stops_writers_and_a_resume_leaves_stopped_jobs_stopped() {
    let jail = host().await;
    let (_stopped, mut lines) = spawn(&jail, sh("echo $$; kill -STOP $$")).await;
    let state = format!("cut -d' ' -f3 /proc/{}/stat", lines.next().await);
    until(async || shell(&jail, &state).await == "T").await;
    let _writer = jail
        .spawn(sh("while :; do echo >> /log; sleep 0.001; done"))
        .await
        .unwrap();
    let length = || read_through(&jail, "log").unwrap_or_default().len();
    until(async || length() > 0).await;

    let (first, second) = (jail.pause().await.unwrap(), jail.pause().await.unwrap());
    let frozen = length();
    drop(first);
    let waiting = shell(&jail, &state);
    tokio::pin!(waiting);
    assert!(
        tokio::time::timeout(Duration::from_millis(200), &mut waiting)
            .await
            .is_err()
    );
    assert_eq!(length(), frozen);
    drop(second);
    assert_eq!(waiting.await, "T");
    until(async || length() > frozen).await;
}
