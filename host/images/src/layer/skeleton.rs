//! A layer's tar stream without the contents of its files.
//!
//! With the unpacked files it gives the stream back byte for byte, so an image keeps its digest
//! when it is saved or pushed. It is a compressed series of pieces. Each has a size and a path, and
//! if the path is empty, the bytes themselves follow.

use std::cell::{Cell, RefCell};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::compression::BUFFER_BYTES;
use crate::error::{Error, InStore, Result};
use crate::layout::FILES;
use crate::lock::if_present;

const SKELETON_FILE: &str = "skeleton";
const ZSTD_LEVEL: i32 = 1;

/// Writes the skeleton of the stream that is read through [`Self::watch`].
pub(crate) struct Recorder {
    path: PathBuf,
    output: RefCell<BufWriter<zstd::Encoder<'static, File>>>,
    /// How many of the next bytes are a file's contents.
    left_out: Cell<u64>,
}

impl Recorder {
    pub fn create(layer: &Path) -> Result<Self> {
        let path = layer.join(SKELETON_FILE);
        let file = File::create_new(&path).in_store(&path)?;
        let encoder = zstd::Encoder::new(file, ZSTD_LEVEL).in_store(&path)?;
        Ok(Self {
            path,
            output: BufWriter::with_capacity(BUFFER_BYTES, encoder).into(),
            left_out: Cell::new(0),
        })
    }

    pub fn watch<R: Read>(&self, reader: R) -> impl Read {
        let recorder = self;
        Watched { recorder, reader }
    }

    /// The next `size` bytes of the stream will be in the layer's `file`.
    pub fn leave_out(&self, file: &Path, size: u64) -> Result<()> {
        self.left_out.set(size);
        self.write(size, file, &[])
    }

    fn write(&self, size: u64, file: &Path, bytes: &[u8]) -> Result<()> {
        let file = file.as_os_str().as_bytes();
        let numbers = [size, file.len() as u64].map(u64::to_le_bytes);
        let mut output = self.output.borrow_mut();
        [numbers.as_flattened(), file, bytes]
            .into_iter()
            .try_for_each(|part| output.write_all(part))
            .in_store(&self.path)
    }

    pub fn finish(self) -> Result<()> {
        let encoder = self.output.into_inner().into_inner();
        let finished = encoder.in_store(&self.path)?.finish();
        finished.map(drop).in_store(&self.path)
    }

    /// Deletes the skeleton, for a layer that has lost some of the files that it refers to.
    pub fn discard(self) -> Result<()> {
        fs::remove_file(&self.path).in_store(&self.path)
    }
}

struct Watched<'a, R> {
    recorder: &'a Recorder,
    reader: R,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let left_out = &self.recorder.left_out;
        let skipped = left_out.get().min(count as u64);
        left_out.set(left_out.get() - skipped);
        let kept = &buffer[skipped as usize..count];
        if !kept.is_empty() {
            (self.recorder).write(kept.len() as u64, Path::new(""), kept)?;
        }
        Ok(count)
    }
}

/// Reads a stored layer as the tar stream that it was made from.
pub(crate) struct Replay {
    layer: PathBuf,
    skeleton: BufReader<zstd::Decoder<'static, BufReader<File>>>,
    /// Where the rest of the current piece is, unless it is in the skeleton.
    file: Option<File>,
    left: u64,
}

impl Replay {
    pub fn is_possible(layer: &Path) -> bool {
        layer.join(SKELETON_FILE).exists()
    }

    pub fn open(layer: &Path) -> Result<Self> {
        let path = layer.join(SKELETON_FILE);
        let file = if_present(File::open(&path)).in_store(&path)?;
        let file = file.ok_or_else(|| {
            Error::invalid("its archive held a path twice, so it cannot be made again")
        })?;
        Ok(Self {
            layer: layer.to_owned(),
            skeleton: BufReader::new(zstd::Decoder::new(file).in_store(&path)?),
            file: None,
            left: 0,
        })
    }

    fn start_piece(&mut self) -> io::Result<()> {
        let mut numbers = [[0; 8]; 2];
        self.skeleton.read_exact(numbers.as_flattened_mut())?;
        let [size, path_bytes] = numbers.map(u64::from_le_bytes);
        let mut path = Vec::new();
        let mut named = self.skeleton.by_ref().take(path_bytes);
        named.read_to_end(&mut path)?;
        let open = || File::open(self.layer.join(FILES).join(OsStr::from_bytes(&path)));
        self.file = (!path.is_empty()).then(open).transpose()?;
        self.left = size;
        Ok(())
    }

    fn read_some(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left == 0 {
            if self.skeleton.fill_buf()?.is_empty() {
                return Ok(0);
            }
            self.start_piece()?;
        }
        let count = self.left.min(buffer.len() as u64) as usize;
        match &mut self.file {
            Some(file) => file.read_exact(&mut buffer[..count])?,
            None => self.skeleton.read_exact(&mut buffer[..count])?,
        }
        self.left -= count as u64;
        Ok(count)
    }
}

impl Read for Replay {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.read_some(buffer).in_store(&self.layer)?)
    }
}
