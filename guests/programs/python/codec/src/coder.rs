//! One interface to both libraries.

use bzip2::{Compress, Compression, Decompress};
use liblzma::stream::{Action, Check, Error, Status, Stream};

use crate::filters::{chain, lzma_options, number};

/// `cohab_python/compression/coder.py` has the same numbers.
#[derive(Clone, Copy)]
pub enum Outcome {
    Unfinished,
    Ended,
    Corrupt,
    WrongFormat,
    BadOptions,
    OverMemoryLimit,
    OutOfMemory,
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Data => Self::Corrupt,
            Error::Format => Self::WrongFormat,
            Error::MemLimit => Self::OverMemoryLimit,
            Error::Mem => Self::OutOfMemory,
            Error::Options | Error::Program | Error::NoCheck | Error::UnsupportedCheck => {
                Self::BadOptions
            }
        }
    }
}

pub enum Coder {
    Lzma(Stream),
    Bzip2Encoder(Compress),
    Bzip2Decoder(Decompress),
}

impl Coder {
    pub fn new(arguments: &[&str]) -> Result<Self, Outcome> {
        Ok(Self::Lzma(match arguments {
            ["encode", "bzip2", level] => {
                let level = Compression::try_new(number(level)?).ok_or(Outcome::BadOptions)?;
                return Ok(Self::Bzip2Encoder(Compress::new(level, 0)));
            }
            ["decode", "bzip2"] => return Ok(Self::Bzip2Decoder(Decompress::new(false))),
            ["encode", "xz", name, filters @ ..] => {
                Stream::new_stream_encoder(&chain(filters)?, check(name)?)
            }
            ["encode", "alone", filter] => Stream::new_lzma_encoder(&lzma_options(filter)?),
            ["encode", "raw", filters @ ..] => Stream::new_raw_encoder(&chain(filters)?),
            ["decode", "auto", limit] => Stream::new_auto_decoder(number(limit)?, 0),
            ["decode", "xz", limit] => Stream::new_stream_decoder(number(limit)?, 0),
            ["decode", "alone", limit] => Stream::new_lzma_decoder(number(limit)?),
            ["decode", "raw", filters @ ..] => Stream::new_raw_decoder(&chain(filters)?),
            _ => Err(Error::Options),
        }?))
    }

    /// Also gives how many bytes it used and made.
    pub fn step(&mut self, input: &[u8], output: &mut [u8], finish: bool) -> (Outcome, u64, usize) {
        let (used_before, made_before) = self.totals();
        let outcome = match self {
            Self::Lzma(stream) => {
                let action = if finish { Action::Finish } else { Action::Run };
                match stream.process(input, output, action) {
                    Ok(Status::StreamEnd) => Outcome::Ended,
                    Ok(_) => Outcome::Unfinished,
                    Err(error) => error.into(),
                }
            }
            Self::Bzip2Encoder(stream) => {
                use bzip2::Action::{Finish, Run};
                bzip2_outcome(stream.compress(input, output, if finish { Finish } else { Run }))
            }
            Self::Bzip2Decoder(stream) => bzip2_outcome(stream.decompress(input, output)),
        };
        let (used, made) = self.totals();
        (outcome, used - used_before, (made - made_before) as usize)
    }

    fn totals(&self) -> (u64, u64) {
        match self {
            Self::Lzma(stream) => (stream.total_in(), stream.total_out()),
            Self::Bzip2Encoder(stream) => (stream.total_in(), stream.total_out()),
            Self::Bzip2Decoder(stream) => (stream.total_in(), stream.total_out()),
        }
    }
}

fn bzip2_outcome(result: Result<bzip2::Status, bzip2::Error>) -> Outcome {
    match result {
        Ok(bzip2::Status::StreamEnd) => Outcome::Ended,
        Ok(bzip2::Status::MemNeeded) => Outcome::OutOfMemory,
        Ok(_) => Outcome::Unfinished,
        Err(_) => Outcome::Corrupt,
    }
}

fn check(id: &str) -> Result<Check, Error> {
    let id: u32 = number(id)?;
    let checks = [Check::None, Check::Crc32, Check::Crc64, Check::Sha256];
    let found = checks.into_iter().find(|&check| check as u32 == id);
    found.ok_or(Error::UnsupportedCheck)
}
