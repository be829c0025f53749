//! The host process's own stdio. Nothing is read ahead, and no thread waits on it.
//!
//! Other processes share these descriptors, so they must stay in blocking mode. Polling first is not
//! enough to keep a call from blocking: another guest may come between, and a terminal that has some
//! room may have too little. So each kind of file gets calls that cannot wait.

use std::io::{self, IsTerminal};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use rustix::stdio;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::shared::{Input, Output, SharedSink, SharedSource};
use super::stream::{FileBehind, FileFacts, StreamError, StreamResult};
use crate::error::Error;
use crate::limits::Budget;

pub(crate) fn host_stdin() -> SharedSource {
    let fd = stdio::stdin();
    SharedSource::new(HostStream::new(fd), fd.is_terminal()).with_file(HostFile::behind(fd))
}

pub(crate) fn host_stdout(memory: &Budget) -> SharedSink {
    let fd = stdio::stdout();
    SharedSink::new(HostStream::new(fd), fd.is_terminal(), memory).with_file(HostFile::behind(fd))
}

pub(crate) fn host_stderr(memory: &Budget) -> SharedSink {
    let fd = stdio::stderr();
    SharedSink::new(HostStream::new(fd), fd.is_terminal(), memory)
}

/// Whether stdout and stderr lead to one place, as after `2>&1`.
pub(crate) fn is_host_output_merged() -> bool {
    let identity = |fd| fs::fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
    identity(stdio::stdout()).is_ok_and(|stdout| identity(stdio::stderr()) == Ok(stdout))
}

/// A regular file behind the host's stdio. The bytes before `start` are hidden from the guest.
struct HostFile {
    fd: BorrowedFd<'static>,
    start: u64,
}

impl HostFile {
    fn behind(fd: BorrowedFd<'static>) -> Option<Arc<dyn FileBehind>> {
        let is_file = FileType::from_raw_mode(fs::fstat(fd).ok()?.st_mode).is_file();
        let start = fs::tell(fd).ok().filter(|_| is_file)?;
        Some(Arc::new(Self { fd, start }))
    }
}

impl FileBehind for HostFile {
    fn facts(&self) -> Option<FileFacts> {
        let stat = fs::fstat(self.fd).ok()?;
        Some(FileFacts {
            device: stat.st_dev as _,
            inode: stat.st_ino as _,
            size: (stat.st_size as u64).saturating_sub(self.start),
        })
    }

    fn seek(&self, offset: i64) -> Option<u64> {
        let to = fs::tell(self.fd).ok()?.checked_add_signed(offset)?;
        let position = to.checked_sub(self.start)?;
        fs::seek(self.fd, fs::SeekFrom::Start(to)).ok()?;
        Some(position)
    }
}

struct HostStream {
    fd: BorrowedFd<'static>,
    /// Chosen at the first read or write.
    channel: Option<Channel>,
    has_warned: bool,
}

/// How to read or write without waiting.
enum Channel {
    /// A regular file never waits.
    File,
    /// A socket is given `MSG_DONTWAIT` with each call.
    Socket,
    /// A pipe or terminal, opened again in non-blocking mode.
    Reopened(OwnedFd),
    /// A device, or another user's pipe or terminal. It is polled before each small call.
    Polled,
}

impl Channel {
    fn of(fd: BorrowedFd<'_>) -> Self {
        // Opening the master side of a pseudo-terminal again would make a new one.
        let is_terminal = || fd.is_terminal() && rustix::pty::ptsname(fd, []).is_err();
        match fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::RegularFile) => Self::File,
            Ok(FileType::Socket) => Self::Socket,
            Ok(kind) if kind.is_fifo() || is_terminal() => {
                reopen(fd).map_or(Self::Polled, Self::Reopened)
            }
            _ => Self::Polled,
        }
    }
}

fn reopen(fd: BorrowedFd<'_>) -> rustix::io::Result<OwnedFd> {
    let access = fs::fcntl_getfl(fd)? & OFlags::RWMODE;
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    fs::open(
        format!("/proc/self/fd/{}", fd.as_raw_fd()),
        flags,
        Mode::empty(),
    )
}

/// Fails with `EINVAL` if `fd` is no pipe.
#[cfg(target_os = "linux")]
fn peek_pipe(fd: BorrowedFd<'_>, bytes: &mut [u8]) -> rustix::io::Result<usize> {
    use rustix::pipe::{PipeFlags, SpliceFlags, pipe_with, tee};
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    let length = tee(fd, &writer, bytes.len(), SpliceFlags::NONBLOCK)?;
    rustix::io::read(&reader, &mut bytes[..length])
}

#[cfg(not(target_os = "linux"))]
fn peek_pipe(_: BorrowedFd<'_>, _: &mut [u8]) -> rustix::io::Result<usize> {
    Err(Errno::INVAL)
}

/// Makes `call` only if `fd` is ready, with no other guest between the poll and the call.
fn if_ready(
    fd: BorrowedFd<'_>,
    flags: PollFlags,
    call: impl FnOnce() -> rustix::io::Result<usize>,
) -> rustix::io::Result<usize> {
    static POLLING: Mutex<()> = Mutex::new(());
    let _polling = POLLING.try_lock().ok_or(Errno::AGAIN)?;
    if is_ready(fd, flags) {
        call()
    } else {
        Err(Errno::AGAIN)
    }
}

/// A descriptor in error counts as ready, so that the call that follows reports it.
fn is_ready(fd: BorrowedFd<'_>, flags: PollFlags) -> bool {
    let now = Timespec::default();
    !matches!(
        poll(&mut [PollFd::new(&fd, flags)], Some(&now)),
        Ok(0) | Err(Errno::INTR)
    )
}

async fn until_ready(fd: BorrowedFd<'_>, flags: PollFlags, interest: Interest) {
    while !is_ready(fd, flags) {
        // Watch a duplicate, since tokio can register each descriptor number only once.
        let watch = |duplicate: OwnedFd| {
            // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
            Ok(unsafe { AsyncFd::register_with_interest(duplicate, interest) }?)
        };
        match fd.try_clone_to_owned().and_then(watch) {
            Ok(watched) => drop(watched.ready(interest | Interest::ERROR).await),
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
        }
    }
}

impl HostStream {
    fn new(fd: BorrowedFd<'static>) -> Self {
        Self {
            fd,
            channel: None,
            has_warned: false,
        }
    }

    fn channel(&mut self) -> &Channel {
        self.channel.get_or_insert_with(|| Channel::of(self.fd))
    }

    fn received(
        &mut self,
        mut bytes: Vec<u8>,
        read: rustix::io::Result<usize>,
    ) -> StreamResult<Bytes> {
        match read {
            Ok(0) => return Err(StreamError::Closed),
            Ok(length) => bytes.truncate(length),
            Err(Errno::AGAIN | Errno::INTR) => return Ok(Bytes::new()),
            Err(errno) => return Err(self.failure(errno, "read a guest's input")),
        }
        Ok(bytes.into())
    }

    /// `what` completes "cannot …".
    fn failure(&mut self, errno: Errno, what: &str) -> StreamError {
        // `/dev/full` says `ENOSPC` by design, whatever the state of the host.
        let is_by_design = errno == Errno::NOSPC && matches!(self.channel(), Channel::Polled);
        if let Some(error) = Error::from_shortage(errno, what).filter(|_| !is_by_design) {
            return StreamError::Fatal(error);
        }
        // Warn once with the cause, because the guest is told only that there was an I/O error.
        if !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("cannot {what}: {errno}");
        }
        StreamError::Failed(io::Error::from(errno).into())
    }
}

#[async_trait]
impl Input for HostStream {
    fn is_device(&self) -> bool {
        fs::fstat(self.fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_char_device())
    }

    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if size == 0 {
            return Ok(Bytes::new());
        }
        let (fd, mut bytes) = (self.fd, vec![0; size]);
        let read = match self.channel() {
            Channel::File => rustix::io::read(fd, &mut bytes),
            Channel::Socket => net::recv(fd, &mut bytes, RecvFlags::DONTWAIT).map(|read| read.0),
            Channel::Reopened(own) => rustix::io::read(own, &mut bytes),
            Channel::Polled => if_ready(fd, PollFlags::IN, || rustix::io::read(fd, &mut bytes)),
        };
        self.received(bytes, read)
    }

    fn peek(&mut self, size: usize) -> Option<StreamResult<Bytes>> {
        let (fd, mut bytes) = (self.fd, vec![0; size]);
        let flags = RecvFlags::DONTWAIT | RecvFlags::PEEK;
        let read = match self.channel() {
            Channel::File => fs::tell(fd).and_then(|at| rustix::io::pread(fd, &mut bytes, at)),
            Channel::Socket => net::recv(fd, &mut bytes, flags).map(|read| read.0),
            _ => match peek_pipe(fd, &mut bytes) {
                Err(Errno::INVAL) => return None,
                // `nohup` leaves a stdin that is not open for reading.
                Err(Errno::BADF) => Ok(0),
                read => read,
            },
        };
        Some(self.received(bytes, read))
    }

    async fn ready(&mut self) {
        until_ready(self.fd, PollFlags::IN, Interest::READABLE).await;
    }
}

#[async_trait]
impl Output for HostStream {
    fn write(&mut self, bytes: &mut Bytes) -> StreamResult<()> {
        let fd = self.fd;
        let written = match self.channel() {
            Channel::File => rustix::io::write(fd, bytes),
            Channel::Socket => net::send(fd, bytes, SendFlags::DONTWAIT),
            Channel::Reopened(own) => rustix::io::write(own, bytes),
            Channel::Polled => {
                let start = &bytes[..bytes.len().min(rustix::pipe::PIPE_BUF)];
                if_ready(fd, PollFlags::OUT, || rustix::io::write(fd, start))
            }
        };
        match written {
            Ok(length) => bytes.advance(length),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(Errno::PIPE) => return Err(StreamError::Closed),
            Err(errno) => return Err(self.failure(errno, "write a guest's output")),
        }
        Ok(())
    }

    async fn ready(&mut self) {
        until_ready(self.fd, PollFlags::OUT, Interest::WRITABLE).await;
    }
}
