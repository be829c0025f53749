//! The jail's seccomp filter, which follows a container's default.
//!
//! It lists what is refused, and treats every call newer than the list as missing. The init
//! installs it once and commands inherit it, so a launch compiles nothing. The kernel caches the
//! calls that are always allowed, and does not run the filter for them.

use libc::*;

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xc000_00b7;

/// `removexattrat`, the last call that was considered.
const NEWEST_CALL: u32 = 466;

const REFUSED: &[c_long] = &[
    SYS_acct,
    SYS_add_key,
    SYS_bpf,
    SYS_clock_settime,
    SYS_delete_module,
    SYS_fanotify_init,
    SYS_finit_module,
    SYS_fsconfig,
    SYS_fsmount,
    SYS_fsopen,
    SYS_fspick,
    SYS_init_module,
    SYS_io_uring_enter,
    SYS_io_uring_register,
    SYS_io_uring_setup,
    SYS_kexec_load,
    SYS_keyctl,
    SYS_migrate_pages,
    SYS_mount,
    SYS_mount_setattr,
    SYS_move_mount,
    SYS_move_pages,
    SYS_open_by_handle_at,
    SYS_open_tree,
    SYS_perf_event_open,
    SYS_pivot_root,
    SYS_quotactl,
    SYS_quotactl_fd,
    SYS_reboot,
    SYS_request_key,
    SYS_setdomainname,
    SYS_sethostname,
    SYS_setns,
    SYS_settimeofday,
    SYS_swapoff,
    SYS_swapon,
    SYS_syslog,
    SYS_umount2,
    SYS_userfaultfd,
    SYS_vhangup,
];
#[cfg(target_arch = "x86_64")]
const REFUSED_HERE: &[c_long] = &[
    SYS_ioperm,
    SYS_iopl,
    SYS_kexec_file_load,
    SYS_modify_ldt,
    SYS_sysfs,
    SYS_uselib,
    SYS_ustat,
];
#[cfg(target_arch = "aarch64")]
const REFUSED_HERE: &[c_long] = &[];

/// A filter cannot see the flags of `clone3`, and libraries fall back to `clone`. The watchdog
/// cannot see secret memory.
const MISSING: &[c_long] = &[SYS_clone3, SYS_memfd_secret];

const ID_CHANGES: &[c_long] = &[
    SYS_fchown,
    SYS_fchownat,
    SYS_setgid,
    SYS_setgroups,
    SYS_setregid,
    SYS_setresgid,
    SYS_setresuid,
    SYS_setreuid,
    SYS_setuid,
    #[cfg(target_arch = "x86_64")]
    SYS_chown,
    #[cfg(target_arch = "x86_64")]
    SYS_lchown,
];

const NEW_NAMESPACES: c_int = CLONE_NEWCGROUP
    | CLONE_NEWIPC
    | CLONE_NEWNET
    | CLONE_NEWNS
    | CLONE_NEWPID
    | CLONE_NEWUSER
    | CLONE_NEWUTS;

const ALLOW: u32 = SECCOMP_RET_ALLOW;
/// Makes a call return success without running it.
const PRETEND: u32 = fail(0);

const fn fail(errno: c_int) -> u32 {
    SECCOMP_RET_ERRNO | errno as u32
}

pub struct Options {
    /// Whether the jail has one id. Changing a user or owner must then seem to work, for package
    /// managers.
    pub single_id: bool,
    /// Keeps commands on the processors that the jail was given.
    pub pinned: bool,
    /// The init passes this as a spare argument to set a command's tag. Nothing in the jail can
    /// read a filter, or the init's memory.
    pub key: u64,
}

type Code = Vec<[u8; 8]>;

pub fn filter(options: &Options) -> Vec<u8> {
    const NUMBER: u32 = 0;
    const ARCHITECTURE: u32 = 4;
    let mut code = [
        load(ARCHITECTURE),
        unless_equal(AUDIT_ARCH, finish(SECCOMP_RET_KILL_PROCESS)),
        load(NUMBER),
        when(BPF_JGT, NEWEST_CALL, finish(fail(ENOSYS))),
    ]
    .concat();
    let mut on =
        |call: c_long, body: &[Code]| code.extend(when(BPF_JEQ, call as u32, body.concat()));
    let if_equal = |value: u32, action| when(BPF_JEQ, value, finish(action));
    let allow_any = |values: &[c_int]| {
        values
            .iter()
            .flat_map(|&value| if_equal(value as u32, ALLOW))
            .collect::<Code>()
    };

    // Typing into a terminal would run commands in another launch's shell.
    on(
        SYS_ioctl,
        &[low(1), if_equal(TIOCSTI as u32, fail(EPERM)), finish(ALLOW)],
    );
    for call in [SYS_clone, SYS_unshare] {
        on(
            call,
            &[
                low(0),
                when(BPF_JSET, NEW_NAMESPACES as u32, finish(fail(EPERM))),
                finish(ALLOW),
            ],
        );
    }
    // Tools such as `useradd` take this error to mean that the kernel has no audit system.
    let netlink = [
        low(2),
        allow_any(&[NETLINK_ROUTE, NETLINK_SOCK_DIAG]),
        finish(fail(EPROTONOSUPPORT)),
    ];
    for call in [SYS_socket, SYS_socketpair] {
        let netlink = when(BPF_JEQ, AF_NETLINK as u32, netlink.concat());
        on(
            call,
            &[
                low(0),
                allow_any(&[AF_UNIX, AF_INET, AF_INET6]),
                netlink,
                finish(fail(EAFNOSUPPORT)),
            ],
        );
    }

    // `RLIMIT_LOCKS` holds the tag that ties a process to its command, and a limit on the init could kill it.
    let keep_tag = if_equal(RLIMIT_LOCKS as _, PRETEND);
    let if_argument_is = |index, value: u64, action| {
        let high_half = [
            load(argument(index) + 4),
            if_equal((value >> 32) as u32, action),
        ];
        [low(index), when(BPF_JEQ, value as u32, high_half.concat())].concat()
    };
    on(SETRLIMIT, &[low(0), keep_tag.clone(), finish(ALLOW)]);
    let (only_reads, has_key) = (
        if_argument_is(2, 0, ALLOW),
        if_argument_is(4, options.key, ALLOW),
    );
    on(
        SYS_prlimit64,
        &[
            only_reads,
            has_key,
            low(1),
            keep_tag,
            low(0),
            if_equal(1, fail(EPERM)),
            finish(ALLOW),
        ],
    );

    let mut always =
        |calls: &[c_long], action| calls.iter().for_each(|&call| on(call, &[finish(action)]));
    always(REFUSED, fail(EPERM));
    always(REFUSED_HERE, fail(EPERM));
    always(MISSING, fail(ENOSYS));
    if options.single_id {
        always(ID_CHANGES, PRETEND);
    }
    if options.pinned {
        always(&[SYS_sched_setaffinity], PRETEND);
    }
    code.extend(finish(ALLOW));
    code.into_flattened()
}

const SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") {
    160
} else {
    164
};

fn instruction(code: u32, if_true: usize, if_false: usize, operand: u32) -> Code {
    let jump = |distance| u8::try_from(distance).expect("the filter's branches are short");
    let ([a, b], [c, d, e, f]) = ((code as u16).to_ne_bytes(), operand.to_ne_bytes());
    vec![[a, b, jump(if_true), jump(if_false), c, d, e, f]]
}

fn load(offset: u32) -> Code {
    instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset)
}

fn argument(index: u32) -> u32 {
    16 + 8 * index
}

/// Loads the low half of an argument, which is all that the kernel reads of an `int`.
fn low(index: u32) -> Code {
    load(argument(index))
}

fn finish(action: u32) -> Code {
    instruction(BPF_RET | BPF_K, 0, 0, action)
}

/// Runs `body` if the loaded value passes the test.
fn when(test: u32, operand: u32, body: Code) -> Code {
    [
        instruction(BPF_JMP | test | BPF_K, 0, body.len(), operand),
        body,
    ]
    .concat()
}

fn unless_equal(operand: u32, body: Code) -> Code {
    [
        instruction(BPF_JMP | BPF_JEQ | BPF_K, body.len(), 0, operand),
        body,
    ]
    .concat()
}
