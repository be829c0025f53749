//! Each runaway here is bounded, so that a broken limit fails a test and not the machine.

use cohab_jail::{Command, Exit, Limit};

use crate::support::*;

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn the_command_that_takes_the_memory_is_killed_and_its_neighbour_is_not() {
    let jail = host_with(|spec, _| spec.limits.memory = Some(64 * MIB)).await;
    let neighbour = jail.spawn(sh("sleep 1000")).await.unwrap();
    for script in [
        "x = b'x' * (100 << 20)",
        "[os.fork() for _ in range(2)]; x = b'x' * (25 << 20)",
        "os.posix_fallocate(os.memfd_create(''), 0, 100 << 20)",
        "m = mmap.mmap(-1, 100 << 20); [m.write(b'x' * 4096) for _ in range(25600)]",
        "f = open('/dev/shm/f', 'wb'); os.posix_fallocate(f.fileno(), 0, 30 << 20); x = b'x' * (40 << 20)",
    ] {
        let script = format!("import mmap, os, time; {script}; time.sleep(300)");
        assert_eq!(
            run(&jail, python(&script)).await.0,
            Exit::Limit(Limit::Memory),
            "{script}"
        );
    }
    assert!(neighbour.has_jobs());
}

#[tokio::test]
async fn address_space_and_pages_shared_by_forks_are_not_counted() {
    let jail = host_with(|spec, _| spec.limits.memory = Some(96 * MIB)).await;
    let script = "import mmap, os, time
reserved = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, 0); x = b'x' * (40 << 20)
[os.fork() for _ in range(2)]; time.sleep(0.6)";
    output(&jail, python(script)).await;
}

#[tokio::test]
async fn a_command_can_have_a_memory_limit_of_its_own() {
    let jail = host().await;
    let mut command = python("import time; x = b'x' * (50 << 20); time.sleep(300)");
    command.memory = Some(32 * MIB);
    assert_eq!(run(&jail, command).await.0, Exit::Limit(Limit::Memory));
}

#[tokio::test]
async fn runaway_forks_and_threads_stay_in_their_command() {
    let jail = host_with(|spec, _| spec.limits.processes = Some(20)).await;
    let neighbour = jail.spawn(sh("sleep 1000")).await.unwrap();
    let threads = "import threading, time\nfor _ in range(60): threading.Thread(target=time.sleep, args=[300]).start()";
    for command in [
        sh("for i in $(seq 60); do sleep 300 & done; wait"),
        python(threads),
    ] {
        let child = jail.spawn(command).await.unwrap();
        assert_eq!(child.wait().await, Exit::Limit(Limit::Processes));
        child.wait_all().await;
    }
    assert_eq!(shell(&jail, "echo fine").await, "fine");
    assert!(neighbour.has_jobs());
}

#[tokio::test]
async fn a_fork_bomb_left_as_a_job_is_killed() {
    let jail = host_with(|spec, _| spec.limits.processes = Some(20)).await;
    let neighbour = jail.spawn(sh("exec sleep 1000")).await.unwrap();
    let script = "bomb() { if [ $1 != 0 ]; then bomb $(($1 - 1)) & bomb $(($1 - 1)) & fi; exec sleep 1000; }; bomb 6 &";
    let child = jail
        .spawn(Command::new("bash").args(["-c", script]))
        .await
        .unwrap();
    child.wait_all().await;
    assert_eq!(shell(&jail, "set -- /proc/[0-9]*; echo $#").await, "3");
    assert!(neighbour.has_jobs());
}

#[tokio::test]
async fn a_command_cannot_take_more_processors() {
    let jail = host_with(|spec, _| spec.limits.cpus = Some(1)).await;
    let script =
        "import os; os.sched_setaffinity(0, range(64)); print(len(os.sched_getaffinity(0)))";
    assert_eq!(output(&jail, python(script)).await, "1");
}

#[tokio::test]
async fn the_writer_that_fills_the_disk_is_killed_wherever_it_writes() {
    let fill = |directory| {
        format!("for i in $(seq 20); do head -c 1M /dev/zero > {directory}/f$i; done; sleep 300")
    };
    let unlinked = "for i in 3 4 5 6; do eval \"exec $i> /f\"; rm /f; head -c 4M /dev/zero >&$i; done; while :; do sleep 0.01; done";
    let one_file = "exec head -c 20M /dev/zero > /f";
    for script in [
        &fill("/root"),
        &fill("/tmp"),
        &fill("/src"),
        unlinked,
        one_file,
    ] {
        let jail = host_with(|spec, scratch| {
            spec.limits.disk = Some(8 * MIB);
            spec.mounts
                .push(mount(scratch.directory("src"), "/src", false));
        })
        .await;
        let neighbour = jail.spawn(sh("sleep 1000")).await.unwrap();
        assert_eq!(
            run(&jail, sh(script)).await.0,
            Exit::Limit(Limit::Disk),
            "{script}"
        );
        assert!(neighbour.has_jobs());
        shell(
            &jail,
            "rm -f /f /root/f* /tmp/f* /src/f*; head -c 1M /dev/zero > /f",
        )
        .await;
    }
}

#[tokio::test]
async fn what_a_mount_held_before_is_not_counted() {
    let jail = host_with(|spec, scratch| {
        scratch.write("src/large", &"x".repeat(8 << 20));
        spec.limits.disk = Some(4 * MIB);
        spec.mounts.push(mount(scratch.join("src"), "/src", false));
    })
    .await;
    shell(&jail, "head -c 3M /dev/zero > /src/new; sleep 0.2").await;
}
