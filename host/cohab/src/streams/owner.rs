//! The ends of a guest's stdio that the sandbox's owner holds.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::pipe::{ReadEnd, State, WriteEnd};
use super::stream::{CHUNK, Sink, Source};

/// A guest's output as it is written. The guest waits while 64 KiB are unread.
///
/// Once this is dropped, a process that writes more ends with code 141.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> cohab::Result<()> {
/// use tokio::io::AsyncReadExt;
///
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let launch = sandbox.view().launch("echo").args(["hello"]);
/// let process = launch.stdout(cohab::Stdout::Stream).process().await?;
/// let mut reader = process.stdio().take_stdout().unwrap();
/// let mut text = String::new();
/// reader.read_to_string(&mut text).await.unwrap();
/// assert_eq!(text, "hello\n");
/// # sandbox.close().await
/// # }
/// ```
pub struct PipeReader(pub(crate) ReadEnd);

/// A guest's input. Dropping it or shutting it down ends that input.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> cohab::Result<()> {
/// use tokio::io::AsyncWriteExt;
///
/// let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let process = sandbox.view().launch("cat").stdin(cohab::Stdin::Piped).process().await?;
/// let mut writer = process.stdio().take_stdin().unwrap();
/// writer.write_all(b"hello").await.unwrap();
/// drop(writer);
/// process.wait().await?;
/// assert_eq!(process.stdio().stdout(), b"hello");
/// # sandbox.close().await
/// # }
/// ```
pub struct PipeWriter(pub(crate) Option<WriteEnd>);

impl AsyncRead for PipeReader {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.0.0.poll_until(cx, State::is_readable));
        // A pipe's only error is its end.
        buffer.put_slice(&self.0.read(buffer.remaining()).unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for PipeWriter {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let end = self
            .0
            .as_ref()
            .ok_or(io::ErrorKind::BrokenPipe)
            .map_err(io::Error::from)?;
        ready!(end.0.poll_until(cx, State::is_writable));
        let length = bytes.len().min(CHUNK);
        Poll::Ready(match end.write(Bytes::copy_from_slice(&bytes[..length])) {
            Ok(()) => Ok(length),
            Err(_) => Err(io::ErrorKind::BrokenPipe.into()),
        })
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0 = None;
        Poll::Ready(Ok(()))
    }
}

impl fmt::Debug for PipeReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipeReader").finish_non_exhaustive()
    }
}

impl fmt::Debug for PipeWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PipeWriter").finish_non_exhaustive()
    }
}
