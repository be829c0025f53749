//! System calls, for x86-64 and AArch64.

use alloc::string::String;
use alloc::vec::Vec;
use core::arch::asm;

use crate::wire::Failure;

const fn by_architecture(x86_64: usize, aarch64: usize) -> usize {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else {
        aarch64
    }
}

pub mod nr {
    macro_rules! numbers {
        ($($name:ident $x86_64:literal $aarch64:literal,)*) => {
            $(pub const $name: usize = super::by_architecture($x86_64, $aarch64);)*
        };
    }
    numbers! {
        ACCEPT4 288 242,
        BIND 49 200,
        CAPSET 126 91,
        CHDIR 80 49,
        CLOCK_GETTIME 228 113,
        CLONE 56 220,
        CLOSE 3 57,
        CLOSE_RANGE 436 436,
        CONNECT 42 203,
        DUP3 292 24,
        EXECVE 59 221,
        EXIT_GROUP 231 94,
        FCHMODAT 268 53,
        FCHOWNAT 260 54,
        FCNTL 72 25,
        FSTATFS 138 44,
        GETCWD 79 17,
        GETDENTS64 217 61,
        GETPID 39 172,
        GETSOCKOPT 55 209,
        IOCTL 16 29,
        KCMP 312 272,
        KILL 62 129,
        LANDLOCK_ADD_RULE 445 445,
        LANDLOCK_CREATE_RULESET 444 444,
        LANDLOCK_RESTRICT_SELF 446 446,
        LISTEN 50 201,
        MKDIRAT 258 34,
        MMAP 9 222,
        MOUNT 165 40,
        MOUNT_SETATTR 442 442,
        MOVE_MOUNT 429 429,
        MUNMAP 11 215,
        NANOSLEEP 35 101,
        OPEN_TREE 428 428,
        OPENAT 257 56,
        OPENAT2 437 437,
        PIDFD_SEND_SIGNAL 424 424,
        PIPE2 293 59,
        PIVOT_ROOT 155 41,
        PPOLL 271 73,
        PRCTL 157 167,
        PRLIMIT64 302 261,
        READ 0 63,
        RECVMSG 47 212,
        RT_SIGACTION 13 134,
        RT_SIGPROCMASK 14 135,
        SECCOMP 317 277,
        SENDMSG 46 211,
        SENDFILE 40 71,
        SETGROUPS 116 159,
        SETHOSTNAME 170 161,
        SETRESGID 119 149,
        SETRESUID 117 147,
        SETSID 112 157,
        SHMCTL 31 195,
        SIGNALFD4 289 74,
        SOCKET 41 198,
        STATX 332 291,
        SYMLINKAT 266 36,
        UMASK 95 166,
        UMOUNT2 166 39,
        UNLINKAT 263 35,
        WAIT4 61 260,
        WRITE 1 64,
    }
}

pub type Errno = u32;
pub type Result<T> = core::result::Result<T, Errno>;

pub const ENOENT: Errno = 2;
pub const EINTR: Errno = 4;
pub const EIO: Errno = 5;
pub const ENOEXEC: Errno = 8;
pub const ECHILD: Errno = 10;
pub const EACCES: Errno = 13;
pub const EEXIST: Errno = 17;
pub const ENOTDIR: Errno = 20;
pub const EINVAL: Errno = 22;
pub const ENAMETOOLONG: Errno = 36;
pub const ELOOP: Errno = 40;
pub const ESTALE: Errno = 116;
pub const ECANCELED: Errno = 125;

pub const CWD: i32 = -100;
pub const O_WRONLY: usize = 1;
pub const O_RDWR: usize = 2;
pub const O_CREAT: usize = 0x40;
pub const O_NOCTTY: usize = 0x100;
pub const O_TRUNC: usize = 0x200;
pub const O_NONBLOCK: usize = 0x800;
pub const O_DIRECTORY: usize = by_architecture(0x1_0000, 0x4000);
pub const O_NOFOLLOW: usize = by_architecture(0x2_0000, 0x8000);
pub const O_CLOEXEC: usize = 0x8_0000;
pub const O_PATH: usize = 0x20_0000;
pub const AT_SYMLINK_NOFOLLOW: usize = 0x100;
pub const AT_EMPTY_PATH: usize = 0x1000;
pub const RESOLVE_NO_MAGICLINKS: usize = 2;
pub const RESOLVE_NO_SYMLINKS: usize = 4;

pub const SIGKILL: u32 = 9;
pub const SIGCHLD: u32 = 17;
pub const SIGCONT: u32 = 18;
pub const SIGSTOP: u32 = 19;
pub const SIGXFSZ: u32 = 25;

pub const RLIMIT_FSIZE: usize = 1;
pub const RLIMIT_NPROC: usize = 6;
pub const RLIMIT_LOCKS: usize = 10;

/// Makes a system call. Each use passes the arguments that the call's manual page asks for, with
/// pointers to values that live until the end of the statement, which is what makes it sound.
macro_rules! call {
    ($number:expr $(, $argument:expr)* $(,)?) => {
        $crate::sys::system_call($number, &[$($argument as usize),*])
    };
}
pub(crate) use call;

#[doc(hidden)]
pub fn system_call(number: usize, arguments: &[usize]) -> Result<usize> {
    let [a, b, c, d, e, f] = core::array::from_fn(|i| arguments.get(i).copied().unwrap_or(0));
    let result: usize;
    // SAFETY: these are the registers of the kernel's calling convention. See `call!` for the rest.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c,
            in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack));
    }
    match result.wrapping_neg() {
        errno @ 1..4096 => Err(errno as Errno),
        _ => Ok(result),
    }
}

pub trait Context<T> {
    /// Says what failed, in words that follow "cannot".
    fn context(self, action: impl Into<String>) -> core::result::Result<T, Failure>;
}

impl<T> Context<T> for Result<T> {
    fn context(self, action: impl Into<String>) -> core::result::Result<T, Failure> {
        self.map_err(|errno| Failure {
            action: action.into(),
            errno,
        })
    }
}

/// A descriptor that is closed on drop.
pub struct Fd(i32);

impl Fd {
    pub fn own(raw: usize) -> Self {
        Self(raw as i32)
    }

    pub fn raw(&self) -> i32 {
        self.0
    }
}

impl Drop for Fd {
    fn drop(&mut self) {
        let _ = call!(nr::CLOSE, self.0);
    }
}

/// The bytes with a NUL after them.
pub fn c(bytes: &[u8]) -> Vec<u8> {
    [bytes, b"\0"].concat()
}

pub fn exit(code: u8) -> ! {
    loop {
        let _ = call!(nr::EXIT_GROUP, code);
    }
}

pub fn open(parent: i32, path: &[u8], flags: usize) -> Result<Fd> {
    call!(
        nr::OPENAT,
        parent,
        c(path).as_ptr(),
        flags | O_CLOEXEC,
        0o644
    )
    .map(Fd::own)
}

/// Opens a path as a handle only, under the given `RESOLVE_` rules.
pub fn resolve(parent: i32, path: &[u8], rules: usize) -> Result<Fd> {
    let how = [O_PATH | O_CLOEXEC, 0, rules];
    call!(
        nr::OPENAT2,
        parent,
        c(path).as_ptr(),
        how.as_ptr(),
        size_of_val(&how)
    )
    .map(Fd::own)
}

/// Appends what one `read` gives, and returns its length.
pub fn read_more(file: &Fd, into: &mut Vec<u8>) -> Result<usize> {
    into.reserve(1024);
    let spare = into.spare_capacity_mut();
    let length = call!(nr::READ, file.0, spare.as_mut_ptr(), spare.len())?;
    // SAFETY: the kernel has written that many bytes.
    unsafe { into.set_len(into.len() + length) };
    Ok(length)
}

pub fn read_to_end(file: &Fd) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while read_more(file, &mut bytes)? > 0 {}
    Ok(bytes)
}

pub fn write_all(file: i32, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[call!(nr::WRITE, file, bytes.as_ptr(), bytes.len())?..];
    }
    Ok(())
}

pub fn chown(parent: i32, path: &[u8], uid: u32, gid: u32) -> Result<()> {
    let flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH;
    call!(nr::FCHOWNAT, parent, c(path).as_ptr(), uid, gid, flags).map(drop)
}

pub fn chmod(parent: i32, path: &[u8], mode: u32) -> Result<()> {
    call!(nr::FCHMODAT, parent, c(path).as_ptr(), mode).map(drop)
}

/// The names in a directory, without `.` and `..`.
pub fn list(parent: i32, path: &[u8]) -> Result<Vec<Vec<u8>>> {
    const NAME_OFFSET: usize = 19;
    let directory = open(parent, path, O_DIRECTORY)?;
    let mut names = Vec::new();
    let mut buffer = Vec::<u8>::with_capacity(4096);
    loop {
        let length = call!(nr::GETDENTS64, directory.0, buffer.as_mut_ptr(), 4096)?;
        if length == 0 {
            return Ok(names);
        }
        // SAFETY: the kernel has written that many bytes.
        unsafe { buffer.set_len(length) };
        let mut rest = &buffer[..];
        while !rest.is_empty() {
            let (entry, after) = rest.split_at(u16::from_ne_bytes([rest[16], rest[17]]).into());
            let name = entry[NAME_OFFSET..].split(|&byte| byte == 0).next();
            names.extend(
                name.filter(|name| !matches!(*name, b"." | b".."))
                    .map(Vec::from),
            );
            rest = after;
        }
    }
}

/// The kernel's `struct statx`.
#[repr(C)]
#[derive(Default)]
pub struct Status {
    _mask_to_attributes: [u64; 2],
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub mode: u16,
    pub inode: u64,
    _size: u64,
    pub blocks: u64,
    _attributes_mask_to_birth: [u64; 5],
    changed_seconds: u64,
    changed_nanoseconds: u32,
    _modified: [u32; 5],
    _special_device: [u32; 2],
    pub device: [u32; 2],
    pub mount: u64,
    _rest: [u64; 13],
}

const _: () = assert!(size_of::<Status>() == 256);

impl Status {
    pub fn of(parent: i32, path: &[u8], flags: usize) -> Result<Self> {
        const BASIC_STATS: usize = 0x7ff;
        let mut status = Self::default();
        let flags = flags | AT_EMPTY_PATH;
        call!(
            nr::STATX,
            parent,
            c(path).as_ptr(),
            flags,
            BASIC_STATS,
            &raw mut status
        )?;
        Ok(status)
    }

    pub fn is_directory(&self) -> bool {
        self.mode >> 12 == 4
    }

    pub fn is_file(&self) -> bool {
        self.mode >> 12 == 8
    }

    pub fn is_link(&self) -> bool {
        self.mode >> 12 == 10
    }

    pub fn changed(&self) -> Micros {
        self.changed_seconds.saturating_mul(1_000_000) + u64::from(self.changed_nanoseconds / 1000)
    }
}

/// The bytes in use on the whole filesystem that holds `file`.
pub fn filesystem_usage(file: &Fd) -> u64 {
    let mut status = [0u64; 15];
    let _ = call!(nr::FSTATFS, file.0, status.as_mut_ptr());
    let [_, block_size, blocks, free, ..] = status;
    blocks.saturating_sub(free).saturating_mul(block_size)
}

pub type Micros = u64;

fn clock(id: usize) -> Micros {
    let mut time = [0u64; 2];
    let _ = call!(nr::CLOCK_GETTIME, id, time.as_mut_ptr());
    time[0] * 1_000_000 + time[1] / 1000
}

/// The monotonic clock.
pub fn now() -> Micros {
    clock(1)
}

/// The processor time that this process has used.
pub fn cpu_time() -> Micros {
    clock(2)
}

/// The coarse clock with which the kernel stamps files.
pub fn file_time() -> Micros {
    clock(5)
}

fn timespec(duration: Micros) -> [u64; 2] {
    [duration / 1_000_000, duration % 1_000_000 * 1000]
}

/// Waits until a descriptor is readable or the time comes, and says which are readable.
pub fn poll(descriptors: impl Iterator<Item = i32>, until: Option<Micros>) -> Result<Vec<bool>> {
    #[repr(C)]
    struct Poll {
        fd: i32,
        events: i16,
        ready: i16,
    }
    const POLLIN: i16 = 1;
    let mut polls: Vec<_> = descriptors
        .map(|fd| Poll {
            fd,
            events: POLLIN,
            ready: 0,
        })
        .collect();
    let mut timeout = until.map(|time| timespec(time.saturating_sub(now())));
    let timeout = timeout
        .as_mut()
        .map_or(core::ptr::null_mut(), |time| time.as_mut_ptr());
    match call!(nr::PPOLL, polls.as_mut_ptr(), polls.len(), timeout, 0, 8) {
        Ok(_) | Err(EINTR) => Ok(polls.iter().map(|poll| poll.ready != 0).collect()),
        Err(errno) => Err(errno),
    }
}

/// The reading end and the writing end.
pub fn pipe() -> Result<[Fd; 2]> {
    let mut ends = [0i32; 2];
    call!(nr::PIPE2, ends.as_mut_ptr(), O_CLOEXEC)?;
    Ok(ends.map(Fd))
}

pub fn sleep(duration: Micros) {
    let _ = call!(nr::NANOSLEEP, timespec(duration).as_ptr(), 0);
}

/// Sends a signal. The only failure is that the process has gone, which no caller minds.
pub fn kill(pid: i32, signal: u32) {
    let _ = call!(nr::KILL, pid, signal);
}

pub fn set_blocked_signals(mask: u64) {
    const SIG_SETMASK: usize = 2;
    let _ = call!(nr::RT_SIGPROCMASK, SIG_SETMASK, &raw const mask, 0, 8);
}

/// Sets both the soft and the hard limit. `key` lets the call through the seccomp filter.
pub fn set_limit(resource: usize, value: u64, key: u64) -> Result<()> {
    call!(nr::PRLIMIT64, 0, resource, [value; 2].as_ptr(), 0, key).map(drop)
}

pub fn hard_limit(pid: i32, resource: usize) -> Result<u64> {
    let mut limits = [0u64; 2];
    call!(nr::PRLIMIT64, pid, resource, 0, limits.as_mut_ptr())?;
    Ok(limits[1])
}
