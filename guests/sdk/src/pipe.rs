use std::io::{self, Read, Write};

use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use crate::Error;
use crate::bindings::cohab::sandbox::guests;

/// Makes a bounded pipe, like [`std::io::pipe`]. Give one end to a [`Command`](crate::Command).
///
/// # Errors
///
/// `Limit` if this guest has too many.
pub fn pipe() -> Result<(PipeReader, PipeWriter), Error> {
    crate::bindings::link();
    let (source, sink) = guests::pipe()?;
    Ok((PipeReader(source), PipeWriter(sink)))
}

/// The reading end of a [`pipe`]. A clone is a second handle on the same end.
///
/// ```
/// let (reader, writer) = cohab_guest::pipe()?;
/// let _child = cohab_guest::Command::new("sh").args(["-c", "echo hi"]).stdout(writer).spawn()?;
/// assert_eq!(std::io::read_to_string(reader)?, "hi\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct PipeReader(pub(crate) InputStream);

/// The writing end of a [`pipe`]. The reader sees the end once every clone is dropped.
///
/// ```
/// use std::io::Write;
///
/// let (reader, mut writer) = cohab_guest::pipe()?;
/// let script = "read code; exit $code";
/// let child = cohab_guest::Command::new("sh").args(["-c", script]).stdin(reader).spawn()?;
/// writer.write_all(b"7\n")?;
/// assert_eq!(child.wait()?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct PipeWriter(pub(crate) OutputStream);

impl PipeReader {
    /// This guest's own stdin, to pass on.
    pub fn stdin() -> Self {
        Self(wasip2::cli::stdin::get_stdin())
    }
}

impl Clone for PipeReader {
    fn clone(&self) -> Self {
        Self(guests::duplicate_input(&self.0))
    }
}

impl Clone for PipeWriter {
    fn clone(&self) -> Self {
        Self(guests::duplicate_output(&self.0))
    }
}

impl Read for PipeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            match self.0.blocking_read(buffer.len() as u64) {
                // To `Read`, nothing would mean the end.
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return bytes.as_slice().read(buffer),
                Err(StreamError::Closed) => break,
                Err(error) => return Err(to_io(error)),
            }
        }
        Ok(0)
    }
}

impl Write for PipeWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        while !bytes.is_empty() {
            match write_some(&self.0, bytes).map_err(to_io)? {
                0 => self.0.subscribe().block(),
                written => return Ok(written),
            }
        }
        Ok(0)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.blocking_flush().map_err(to_io)
    }
}

/// Writes as much as `sink` takes without blocking.
pub(crate) fn write_some(sink: &OutputStream, bytes: &[u8]) -> Result<usize, StreamError> {
    let length = sink.check_write()?.min(bytes.len() as u64) as usize;
    if length > 0 {
        sink.write(&bytes[..length])?;
    }
    Ok(length)
}

fn to_io(error: StreamError) -> io::Error {
    match error {
        StreamError::Closed => io::ErrorKind::BrokenPipe.into(),
        StreamError::LastOperationFailed(cause) => io::Error::other(cause.to_debug_string()),
    }
}
