//! The host's end of a command's terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::termios::Winsize;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::command::WindowSize;

/// Reads a command's terminal output, and writes its typed input. Dropping every clone hangs up.
///
/// One task at a time may read, and one may write.
///
/// ```
#[doc = include_str!("../example_jail.txt")]
/// use tokio::io::AsyncReadExt;
///
/// let mut command = Command::new("/bin/stty").args(["size"]);
/// command.stdio = Stdio::Terminal(WindowSize { rows: 24, columns: 80 });
/// let mut terminal = jail.spawn(command).await?.take_terminal().unwrap();
/// let mut shown = String::new();
/// terminal.read_to_string(&mut shown).await?;
/// assert_eq!(shown, "24 80\r\n");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Terminal(Arc<AsyncFd<OwnedFd>>);

impl Terminal {
    pub(super) fn new(handle: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&handle, true)?;
        // SAFETY: an `OwnedFd` stays open until it is dropped.
        Ok(Self(unsafe { AsyncFd::register(handle) }?.into()))
    }

    /// Whether a read would return without waiting.
    pub fn is_readable(&self) -> bool {
        // Unlike FIONREAD, this also sees what the kernel has yet to move between the two ends.
        let mut polls = [PollFd::new(&*self.0, PollFlags::IN)];
        poll(&mut polls, Some(&Timespec::default())) == Ok(1)
    }

    /// Changes the size, which sends the foreground job `SIGWINCH`.
    pub fn resize(&self, size: WindowSize) -> io::Result<()> {
        let size = Winsize {
            ws_row: size.rows,
            ws_col: size.columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        Ok(rustix::termios::tcsetwinsize(&*self.0, size)?)
    }
}

impl AsyncRead for Terminal {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        loop {
            let mut guard = ready!(self.0.poll_read_ready(context))?;
            let hung_up = guard.ready().is_read_closed();
            match rustix::io::read(&*self.0, buffer.initialize_unfilled()) {
                Ok(length) => buffer.advance(length),
                Err(Errno::AGAIN) if !hung_up => {
                    guard.clear_ready();
                    continue;
                }
                // Every process has closed the other end.
                Err(Errno::IO | Errno::AGAIN) => {}
                Err(errno) => return Poll::Ready(Err(errno.into())),
            }
            return Poll::Ready(Ok(()));
        }
    }
}

impl AsyncWrite for Terminal {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut guard = ready!(self.0.poll_write_ready(context))?;
            match rustix::io::write(&*self.0, bytes) {
                // Tokio never clears a hang-up, so waiting again would spin.
                Err(Errno::AGAIN) if guard.ready().is_write_closed() => {
                    return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
                }
                Err(Errno::AGAIN) => guard.clear_ready(),
                result => return Poll::Ready(Ok(result?)),
            }
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
