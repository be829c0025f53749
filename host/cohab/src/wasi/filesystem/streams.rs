//! Streams over files and devices. A write goes straight to the file, unless a fork or the like
//! holds writers back. Then the stream keeps it, and is not ready until it has been made.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use rustix::io::Errno;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::descriptor::Cost;
use crate::files::{Device, FileError, FileResult, OpenFile, Position, WritePermit};
use crate::limits::{Budget, Charge};
use crate::streams::{FileBehind, FileFacts};

/// The bytes in one read or write, which keeps either short enough for an async thread.
pub(super) const MAX_TRANSFER: usize = 4 << 20;
/// Making random bytes is slower than copying.
const MAX_RANDOM: usize = 256 << 10;

pub(super) fn read_device(device: Device, length: usize) -> FileResult<Vec<u8>> {
    match device {
        Device::Null => Ok(Vec::new()),
        Device::Zero => Ok(vec![0; length.min(MAX_TRANSFER)]),
        Device::Random => {
            let mut bytes = vec![0; length.min(MAX_RANDOM)];
            getrandom::fill(&mut bytes).map_err(|_| Errno::IO)?;
            Ok(bytes)
        }
        Device::Stdin | Device::Stdout | Device::Stderr | Device::Descriptor(_) => {
            Err(Errno::SPIPE.into())
        }
        Device::Removed => Err(Errno::ISDIR.into()),
    }
}

/// One stream's hold on its file.
pub(super) struct Cursor {
    file: Arc<OpenFile>,
    /// Where a [`Reader`] reads next.
    offset: AtomicU64,
    _cost: Arc<Cost>,
}

impl Cursor {
    pub fn new(file: Arc<OpenFile>, offset: u64, cost: Arc<Cost>) -> Arc<Self> {
        Arc::new(Self {
            file,
            offset: AtomicU64::new(offset),
            _cost: cost,
        })
    }
}

impl FileBehind for Cursor {
    fn facts(&self) -> Option<FileFacts> {
        let status = self.file.status().ok()?;
        Some(FileFacts {
            device: status.id.device,
            inode: status.id.inode,
            size: status.size,
        })
    }

    fn seek(&self, offset: i64) -> Option<u64> {
        let moved = |from: u64| from.checked_add_signed(offset);
        moved(self.offset.try_update(Relaxed, Relaxed, moved).ok()?)
    }
}

pub(super) enum Reader {
    File(Arc<Cursor>),
    Device(Device),
}

#[async_trait::async_trait]
impl Pollable for Reader {
    async fn ready(&mut self) {}
}

#[async_trait::async_trait]
impl InputStream for Reader {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        if size == 0 {
            return Ok(Bytes::new());
        }
        let bytes = match self {
            Self::File(cursor) => {
                let offset = cursor.offset.load(Relaxed);
                let bytes = cursor.file.read(size.min(MAX_TRANSFER), offset)?;
                cursor.offset.fetch_add(bytes.len() as u64, Relaxed);
                bytes
            }
            Self::Device(device) => read_device(*device, size)?,
        };
        if bytes.is_empty() {
            return Err(StreamError::Closed);
        }
        Ok(bytes.into())
    }

    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.read(size)
    }
}

/// Writes to `/dev/null`.
pub(super) struct Discard;

#[async_trait::async_trait]
impl Pollable for Discard {
    async fn ready(&mut self) {}
}

impl OutputStream for Discard {
    fn write(&mut self, _: Bytes) -> StreamResult<()> {
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_TRANSFER)
    }
}

pub(super) struct Writer {
    cursor: Arc<Cursor>,
    position: Position,
    memory: Budget,
    /// A write that waits for a permit. It is not run as a task, so it cannot outlive its guest.
    delayed: Option<(Bytes, Charge)>,
    /// Why the delayed write failed, until the guest has been told.
    failure: Option<FileError>,
}

impl Writer {
    pub fn new(cursor: Arc<Cursor>, position: Position, memory: Budget) -> Self {
        Self {
            cursor,
            position,
            memory,
            delayed: None,
            failure: None,
        }
    }

    /// Makes the delayed write, if there is one.
    fn finish(&mut self, permit: &WritePermit<'_>) {
        if let Some((bytes, _)) = self.delayed.take() {
            self.failure = write(&self.cursor.file, permit, &bytes, &mut self.position).err();
        }
    }
}

fn write(
    file: &OpenFile,
    permit: &WritePermit<'_>,
    bytes: &[u8],
    position: &mut Position,
) -> FileResult<()> {
    file.write(permit, bytes, *position)?;
    if let Position::At(offset) = position {
        *offset = offset.saturating_add(bytes.len() as u64);
    }
    Ok(())
}

#[async_trait::async_trait]
impl Pollable for Writer {
    async fn ready(&mut self) {
        if self.delayed.is_some() {
            let access = self.cursor.file.access().clone();
            let permit = access.permit().await;
            self.finish(&permit);
        }
    }
}

#[async_trait::async_trait]
impl OutputStream for Writer {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        if bytes.len() > self.check_write()? {
            return Err(StreamError::trap("wrote more than check-write allowed"));
        }
        let access = self.cursor.file.access();
        if let Some(permit) = access.try_permit() {
            write(&self.cursor.file, &permit, &bytes, &mut self.position)?;
        } else if !bytes.is_empty() {
            let charge = self.memory.charge(bytes.len() as u64);
            let charge = charge.map_err(|error| access.refuse(Errno::NOMEM, error))?;
            self.delayed = Some((bytes, charge));
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        if self.delayed.is_some() {
            let access = self.cursor.file.access().clone();
            let Some(permit) = access.try_permit() else {
                return Ok(0);
            };
            self.finish(&permit);
        }
        match self.failure.take() {
            Some(error) => Err(error.into()),
            None => Ok(MAX_TRANSFER),
        }
    }

    async fn cancel(&mut self) {
        self.ready().await;
    }
}
