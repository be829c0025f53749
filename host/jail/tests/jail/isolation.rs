use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};

use cohab_jail::{Exit, SpawnError, Stdio, WindowSize};

use crate::support::*;

/// Python that prints the error of each call given to `attempt`.
fn attempts(calls: &str) -> cohab_jail::Command {
    python(&format!(
        "import ctypes, errno, fcntl, os, resource, socket, termios
libc = ctypes.CDLL(None, use_errno=True)
def call(*arguments):
    if libc.syscall(*map(ctypes.c_long, arguments)) < 0: raise OSError(ctypes.get_errno(), '')
def attempt(function, *arguments):
    try: function(*arguments); print('ok', end=' ')
    except OSError as error: print(errno.errorcode[error.errno], end=' ')
{calls}"
    ))
}

#[tokio::test]
async fn commands_see_and_signal_each_other_but_cannot_read_each_other() {
    let jail = host().await;
    let mut holder = sh("echo $$; exec sleep 1000");
    holder.env.push(("SECRET".into(), "value".into()));
    let (child, mut lines) = spawn(&jail, holder).await;
    let pid = lines.next().await;
    let calls = format!(
        "for name in ['cmdline', 'environ', 'mem', 'fd/1']: attempt(open, '/proc/{pid}/' + name)
attempt(call, {}, 0x4206, {pid}, 0, 0)
attempt(os.kill, {pid}, 15)",
        libc::SYS_ptrace
    );
    assert_eq!(
        output(&jail, attempts(&calls)).await,
        "ok EACCES EACCES EACCES EPERM ok"
    );
    assert_eq!(child.wait().await, Exit::Signal(15));
}

#[tokio::test]
async fn the_init_cannot_be_read_limited_or_killed() {
    let jail = host().await;
    let calls = format!(
        "for name in ['environ', 'mem', 'exe', 'fd/3', 'root/etc/hosts']: attempt(open, '/proc/1/' + name)
attempt(call, {}, 0x4206, 1, 0, 0)
attempt(resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0))
attempt(os.setpriority, os.PRIO_PROCESS, 1, 19)
for signal in range(1, 65): os.kill(1, signal)",
        libc::SYS_ptrace
    );
    assert_eq!(
        output(&jail, attempts(&calls)).await,
        "EACCES EACCES EACCES EACCES EACCES EPERM EPERM EPERM"
    );
    assert_eq!(
        shell(&jail, "kill -9 -1 2>/dev/null; echo alive").await,
        "alive"
    );
}

#[tokio::test]
async fn the_inits_descriptors_are_no_working_directory() {
    let jail = host_with(|spec, _| spec.limits.disk = Some(1 << 30)).await;
    for (process, number) in ["self", "1"]
        .into_iter()
        .flat_map(|process| (0..32).map(move |number| (process, number)))
    {
        let mut command = sh("true");
        command.directory = format!("/proc/{process}/fd/{number}").into();
        assert!(
            matches!(jail.spawn(command).await, Err(SpawnError::NoDirectory(..))),
            "{process} {number}"
        );
        assert!(
            !jail
                .find_program(
                    format!("/proc/{process}/fd/{number}/../../../usr/bin/env"),
                    "",
                    "/"
                )
                .await
                .unwrap()
        );
    }
}

#[tokio::test]
async fn the_kernels_usual_ways_out_are_closed() {
    let jail = host().await;
    let status = shell(
        &jail,
        "grep -E '^(Cap(Inh|Eff|Bnd|Amb)|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2",
    )
    .await;
    assert_eq!(
        status,
        "0000000000000000\n00000000200405fb\n00000000200405fb\n0000000000000000\n1\n2"
    );
    // Each is malformed, so that it would do nothing if it were let through.
    let refused = [
        libc::SYS_io_uring_setup,
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_bpf,
        libc::SYS_mount,
        libc::SYS_setns,
    ];
    for number in refused {
        assert_eq!(
            output(
                &jail,
                attempts(&format!("attempt(call, {number}, -1, -1, -1, -1, -1)"))
            )
            .await,
            "EPERM",
            "{number}"
        );
    }
    let (unshare, clone, clone3) = (libc::SYS_unshare, libc::SYS_clone, libc::SYS_clone3);
    for (call, error) in [
        (&*format!("call, {unshare}, 0x10000000"), "EPERM"),
        (&*format!("call, {clone}, 0x10000200, 0, 0, 0, 0"), "EPERM"),
        (&*format!("call, {clone3}, 0, 0"), "ENOSYS"),
        ("socket.socket, socket.AF_VSOCK", "EAFNOSUPPORT"),
        (
            "socket.socket, socket.AF_PACKET, socket.SOCK_RAW",
            "EAFNOSUPPORT",
        ),
        ("socket.socket, socket.AF_INET, socket.SOCK_RAW, 6", "EPERM"),
        (
            "socket.socket, socket.AF_NETLINK, socket.SOCK_RAW, 12",
            "EPROTONOSUPPORT",
        ),
        ("open, '/proc/sys/net/ipv4/ip_forward', 'w'", "EROFS"),
        ("os.mkdir, '/sys/x'", "EROFS"),
        (
            "os.mknod, '/tmp/device', 0o20600, os.makedev(1, 3)",
            "EPERM",
        ),
        (
            "os.setxattr, '/tmp', 'security.capability', bytes([1, 0, 0, 2] + [0] * 16)",
            "EPERM",
        ),
        ("open, '/dev/tty'", "ENXIO"),
    ] {
        assert_eq!(
            output(&jail, attempts(&format!("attempt({call})"))).await,
            error,
            "{call}"
        );
    }
    assert_eq!(shell(&jail, "cat /proc/keys 2>/dev/null; true").await, "");
}

#[tokio::test]
async fn a_command_cannot_type_into_a_terminal() {
    let jail = host().await;
    let mut command =
        attempts("try: fcntl.ioctl(0, termios.TIOCSTI, b'x')\nexcept PermissionError: exit(42)");
    command.stdio = Stdio::Terminal(WindowSize {
        rows: 1,
        columns: 1,
    });
    assert_eq!(
        jail.spawn(command).await.unwrap().wait().await,
        Exit::Code(42)
    );
}

#[tokio::test]
async fn the_hosts_files_terminals_and_network_sockets_are_refused_as_descriptors() {
    let jail = host().await;
    jail.scratch.write("file", "");
    let handles: [OwnedFd; 5] = [
        File::open(jail.scratch.join("file")).unwrap().into(),
        File::open(&*jail.scratch).unwrap().into(),
        rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR | rustix::pty::OpenptFlags::NOCTTY)
            .unwrap(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().into(),
        UnixDatagram::unbound().unwrap().into(),
    ];
    for handle in handles {
        let mut command = sh("true");
        command.extra.push(handle);
        assert!(matches!(
            jail.spawn(command).await,
            Err(SpawnError::Invalid(_))
        ));
    }
}

#[tokio::test]
async fn commands_share_unix_sockets_and_new_kernels_keep_them_from_the_hosts() {
    let jail = host_with(|spec, scratch| {
        spec.mounts
            .push(mount(scratch.directory("src"), "/src", true))
    })
    .await;
    let path = jail.scratch.join("src/socket");
    let _listener = UnixListener::bind(&path).unwrap();
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o777)).unwrap();
    let server = "import socket, time; s = socket.socket(socket.AF_UNIX); s.bind('/run/s'); s.listen(); print(); time.sleep(1000)";
    let (_server, mut lines) = spawn(&jail, python(server)).await;
    lines.next().await;
    let calls = "for path in ['/run/s', '/src/socket']: attempt(socket.socket(socket.AF_UNIX).connect, path)";
    // SAFETY: with this flag the call only returns the version.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) };
    assert_eq!(
        output(&jail, attempts(calls)).await,
        if abi >= 9 { "ok EACCES" } else { "ok ok" }
    );
}
