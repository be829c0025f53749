//! The formats that an archive can be compressed in.

use std::io::{self, Read, Write};

use anyhow::{Result, bail};
use bzip2::{bufread::MultiBzDecoder, write::BzEncoder};
use flate2::{bufread::MultiGzDecoder, write::GzEncoder};
use lzma_rust2::{XzOptions, XzReader, XzWriter};

use crate::common::input::Input;

/// The level that `xz` itself starts from.
const XZ_PRESET: u32 = 6;
const SUPPORTED: &str = "only gzip, bzip2 and xz are";

#[derive(Clone, Copy, PartialEq)]
pub enum Compression {
    Gzip,
    Bzip2,
    Xz,
}

impl Compression {
    pub fn of_name(path: &str) -> Result<Option<Self>> {
        Ok(
            match path.rsplit_once('.').map_or("", |(_, suffix)| suffix) {
                "gz" | "tgz" | "taz" => Some(Self::Gzip),
                "bz2" | "tbz" | "tbz2" | "tz2" => Some(Self::Bzip2),
                "xz" | "txz" => Some(Self::Xz),
                suffix @ ("zst" | "tzst" | "lzma" | "tlz" | "lz" | "lzo" | "Z" | "taZ") => {
                    bail!("unsupported compression '.{suffix}': {SUPPORTED}")
                }
                _ => None,
            },
        )
    }

    pub fn of_contents(input: &mut Input) -> Result<Option<Self>> {
        Ok(match input.peek(10)? {
            start if start.starts_with(crate::gzip::MAGIC) => Some(Self::Gzip),
            // The start of a block, since a member's name could begin with "BZh" too.
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => bail!("unsupported compression zstd: {SUPPORTED}"),
            _ => None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Xz => "xz",
        }
    }

    pub fn decoder(self, input: Input) -> Box<dyn Read> {
        match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(input)),
            Self::Bzip2 => Box::new(MultiBzDecoder::new(input)),
            Self::Xz => Box::new(XzReader::new(input, true)),
        }
    }

    /// Compresses into `out` what `write` writes.
    pub fn encode<T>(
        self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut dyn Write) -> Result<T>,
    ) -> Result<T> {
        fn through<E: Write, W, T>(
            mut encoder: E,
            write: impl FnOnce(&mut dyn Write) -> Result<T>,
            finish: fn(E) -> io::Result<W>,
        ) -> Result<T> {
            let result = write(&mut encoder)?;
            finish(encoder)?;
            Ok(result)
        }
        match self {
            Self::Gzip => through(
                GzEncoder::new(out, flate2::Compression::default()),
                write,
                GzEncoder::finish,
            ),
            Self::Bzip2 => through(
                BzEncoder::new(out, bzip2::Compression::best()),
                write,
                BzEncoder::finish,
            ),
            Self::Xz => through(
                XzWriter::new(out, XzOptions::with_preset(XZ_PRESET))?,
                write,
                XzWriter::finish,
            ),
        }
    }
}
