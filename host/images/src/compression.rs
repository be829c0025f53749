//! Decompression. The first bytes decide the format, since names and media types are often wrong.

use std::io::{self, BufReader, Cursor, Read};

use crate::error::{Error, Result};
use crate::limits;

pub(crate) const BUFFER_BYTES: usize = 128 << 10;
const MAGIC_BYTES: u64 = 10;

enum Format {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

fn sniff(reader: impl Read) -> Result<(Vec<u8>, Option<Format>)> {
    let mut start = Vec::new();
    let read = reader.take(MAGIC_BYTES).read_to_end(&mut start);
    read.map_err(Error::reading)?;
    let format = match start[..] {
        [0x1f, 0x8b, 8, ..] => Some(Format::Gzip),
        // The second pattern is a skippable zstd frame, which pzstd writes first.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Format::Zstd),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Format::Xz),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y'] => Some(Format::Bzip2),
        _ => None,
    };
    Ok((start, format))
}

pub(crate) fn is_compressed(reader: impl Read) -> Result<bool> {
    Ok(sniff(reader)?.1.is_some())
}

/// The stream without its compression, if it has any. Reading past the limit on a layer fails.
pub(crate) fn decompress<'a>(mut reader: impl Read + 'a) -> Result<impl Read + 'a> {
    let (start, format) = sniff(&mut reader)?;
    let input = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(reader));
    let output: Box<dyn Read + 'a> = match format {
        None => Box::new(input),
        Some(Format::Gzip) => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        Some(Format::Zstd) => Box::new(zstd::Decoder::with_buffer(input).map_err(Error::reading)?),
        Some(Format::Bzip2) => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Some(Format::Xz) => {
            let memory = limits::XZ_MEMORY_KIB;
            Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, memory))
        }
    };
    let limited = Limited(output.take(limits::LAYER_BYTES + 1));
    Ok(BufReader::with_capacity(BUFFER_BYTES, limited))
}

struct Limited<R>(io::Take<R>);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.limit() {
            0 => Err(too_large().into()),
            _ => self.0.read(buffer),
        }
    }
}

pub(crate) fn too_large() -> Error {
    let limit = limits::LAYER_BYTES >> 30;
    Error::limit(format_args!("it is larger than the limit of {limit} GiB"))
}
