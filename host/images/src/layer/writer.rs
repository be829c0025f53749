//! Makes a new layer from files that the caller names one by one.
//!
//! They go through a tar stream, as a pulled layer's do, which gives the layer its digest.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::thread::JoinHandle;

use tar::{EntryType, Header};
use tokio_util::sync::CancellationToken;

use crate::compression::BUFFER_BYTES;
use crate::digest::Digest;
use crate::error::{Error, ErrorKind, InStore, Result, quote};
use crate::job::Job;
use crate::layer::unpack::{OPAQUE, WHITEOUT, unpack};
use crate::layout::{Layout, Staging};

/// A file's owner, mode and time.
///
/// ```
/// let script = cohab_images::FileInfo { mode: 0o755, ..Default::default() };
/// assert_eq!((script.uid, script.gid), (0, 0));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FileInfo {
    /// The owner.
    pub uid: u32,
    /// The group.
    pub gid: u32,
    /// The permissions, with the set-id and sticky bits.
    pub mode: u32,
    /// When it was last written, in seconds and nanoseconds since 1970.
    pub mtime: (i64, u32),
}

/// What a layer has at a path.
///
/// ```
/// let link = cohab_images::Content::Symlink("usr/bin".as_ref());
/// assert!(!matches!(link, cohab_images::Content::Directory));
/// ```
pub enum Content<'a> {
    /// A directory, which is merged with one in the layers below.
    Directory,
    /// A regular file of this size.
    File(u64, &'a mut dyn Read),
    /// A symbolic link to this target.
    Symlink(&'a Path),
    /// Another name for the file at this path, which came earlier.
    HardLink(&'a Path),
    /// A named pipe.
    Fifo,
}

/// Takes a layer's files, by their relative paths and with parents first. Its calls block.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// use cohab_images::{Base, Content, FileInfo, Store};
///
/// let store = Store::new(directory.path());
/// let mut writer = store.new_layer()?;
/// let info = FileInfo { mode: 0o644, ..Default::default() };
/// writer.add("motd".as_ref(), info, Content::File(5, &mut &b"hello"[..]))?;
/// let image = store.snapshot(Base::Nothing, writer.finish()?, None).await?;
/// assert_eq!(std::fs::read(image.layers()[0].join("motd"))?, b"hello");
/// # Ok(()) }
/// ```
pub struct LayerWriter {
    builder: tar::Builder<BufWriter<PipeWriter>>,
    unpacker: Unpacker,
    is_empty: bool,
    hides_all: bool,
}

/// The thread that reads the stream.
struct Unpacker(Option<JoinHandle<Result<(Staging, Digest)>>>);

/// A layer that is in no image yet. Dropping it deletes its files.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let directory = tempfile::tempdir()?;
/// # let store = cohab_images::Store::new(directory.path());
/// drop(store.new_layer()?.finish()?);
/// assert!(store.list().await?.is_empty());
/// # Ok(()) }
/// ```
pub struct Layer {
    pub(crate) staging: Staging,
    pub(crate) diff_id: Digest,
    pub(crate) is_empty: bool,
    /// Whether it takes the place of the layers below.
    pub(crate) hides_all: bool,
}

impl LayerWriter {
    pub(crate) fn start(store: &Path) -> Result<Self> {
        let layout = Layout::open(store)?;
        let (reader, writer) = io::pipe().in_store(store)?;
        // Dropping the writer ends the stream, which is all that the thread needs to stop.
        let job = Job::new("", CancellationToken::new(), None);
        let thread = std::thread::Builder::new().spawn(move || unpack(&layout, &job, reader));
        Ok(Self {
            builder: tar::Builder::new(BufWriter::with_capacity(BUFFER_BYTES, writer)),
            unpacker: Unpacker(Some(thread.in_store(store)?)),
            is_empty: true,
            hides_all: false,
        })
    }

    /// Adds a file of any kind.
    pub fn add(&mut self, path: &Path, info: FileInfo, content: Content<'_>) -> Result<()> {
        let name = path.file_name().unwrap_or_default();
        if name.as_bytes().starts_with(WHITEOUT) {
            return Err(Error::invalid(format_args!(
                "an image cannot hold {}, since a name that starts with `.wh.` marks a deletion",
                quote(Path::new("/").join(path))
            )));
        }
        self.write(path, info, content)
    }

    /// Deletes what the layers below have at `path`.
    pub fn remove(&mut self, path: &Path) -> Result<()> {
        let mut name = OsString::from(OsStr::from_bytes(WHITEOUT));
        name.push(path.file_name().unwrap_or_default());
        self.mark(&path.with_file_name(name))
    }

    /// Deletes what the layers below have inside `directory`. The empty path means all of them.
    pub fn clear(&mut self, directory: &Path) -> Result<()> {
        if directory.as_os_str().is_empty() {
            self.hides_all = true;
            return Ok(());
        }
        self.mark(&directory.join(OsStr::from_bytes(OPAQUE)))
    }

    /// Waits until the files are in the store.
    pub fn finish(mut self) -> Result<Layer> {
        let flushed = self.builder.into_inner().and_then(|mut it| it.flush());
        let (staging, diff_id) = self.unpacker.join()?;
        flushed.in_store(staging.path())?;
        Ok(Layer {
            staging,
            diff_id,
            is_empty: self.is_empty,
            hides_all: self.hides_all,
        })
    }

    fn mark(&mut self, path: &Path) -> Result<()> {
        let nothing = Content::File(0, &mut io::empty());
        self.write(path, FileInfo::default(), nothing)
    }

    fn write(&mut self, path: &Path, info: FileInfo, content: Content<'_>) -> Result<()> {
        self.is_empty = false;
        let Err(cause) = append(&mut self.builder, path, info, content) else {
            return Ok(());
        };
        if cause.kind() == io::ErrorKind::BrokenPipe {
            self.unpacker.join()?;
        }
        let own = cause.downcast::<Error>();
        Err(own.unwrap_or_else(|cause| Error::opening(&Path::new("/").join(path), cause)))
    }
}

impl Unpacker {
    fn join(&mut self) -> Result<(Staging, Digest)> {
        let failed = || Error::new(ErrorKind::Store, "the layer has failed already");
        let ended = self.0.take().ok_or_else(failed)?.join();
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// The stream has been closed by now, so this waits only until the thread has deleted its files.
impl Drop for Unpacker {
    fn drop(&mut self) {
        drop(self.0.take().map(JoinHandle::join));
    }
}

fn append(
    builder: &mut tar::Builder<impl Write>,
    path: &Path,
    info: FileInfo,
    content: Content<'_>,
) -> io::Result<()> {
    let (seconds, nanoseconds) = (info.mtime.0.max(0).cast_unsigned(), info.mtime.1);
    // Keep the nanoseconds in a PAX record: `make` compares them, and the header has only seconds.
    if nanoseconds != 0 {
        let time = format!("{seconds}.{nanoseconds:09}");
        builder.append_pax_extensions([("mtime", time.as_bytes())])?;
    }
    let mut header = Header::new_gnu();
    header.set_uid(info.uid.into());
    header.set_gid(info.gid.into());
    header.set_mode(info.mode & 0o7777);
    header.set_mtime(seconds);
    header.set_size(0);
    header.set_entry_type(match content {
        Content::Directory => EntryType::Directory,
        Content::File(..) => EntryType::Regular,
        Content::Symlink(_) => EntryType::Symlink,
        Content::HardLink(_) => EntryType::Link,
        Content::Fifo => EntryType::Fifo,
    });
    match content {
        Content::Directory | Content::Fifo => builder.append_data(&mut header, path, io::empty()),
        Content::File(size, data) => {
            header.set_size(size);
            let mut data = data.take(size);
            builder.append_data(&mut header, path, &mut data)?;
            match data.limit() {
                0 => Ok(()),
                _ => Err(io::Error::other("it shrank while it was being read")),
            }
        }
        // `append_link` would tidy the spelling of a target that is short enough for the header.
        Content::Symlink(target) | Content::HardLink(target) => {
            match header.set_link_name_literal(target.as_os_str().as_bytes()) {
                Ok(()) => builder.append_data(&mut header, path, io::empty()),
                Err(_) => builder.append_link(&mut header, path, target),
            }
        }
    }
}
