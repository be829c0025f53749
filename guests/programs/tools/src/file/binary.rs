//! Binary formats. `infer` knows their signatures; the details come from the headers.

use bstr::ByteSlice;
use flate2::bufread::GzDecoder;
use infer::MatcherType;
use jiff::{Timestamp, tz::TimeZone};

use super::verdict::Verdict;
use crate::common::time;

pub fn examine(bytes: &[u8], has_end: bool) -> Verdict {
    let Some(kind) = infer::get(bytes).filter(|kind| kind.matcher_type() != MatcherType::Text)
    else {
        return Verdict::binary("data", "application/octet-stream");
    };
    let description = match kind.extension() {
        "bz2" => Some("bzip2 compressed data".into()),
        "elf" => elf(bytes),
        "gif" => gif(bytes),
        "gz" => gzip(bytes, has_end),
        "jpg" => Some("JPEG image data".into()),
        "pdf" => bytes.strip_prefix(b"%PDF-").and_then(|rest| {
            Some(format!(
                "PDF document, version {}",
                rest.get(..3)?.escape_ascii()
            ))
        }),
        "png" => png(bytes),
        "sqlite" => Some("SQLite 3.x database".into()),
        "tar" if field(bytes, 257) == Some(*b"ustar  \0") => Some("POSIX tar archive (GNU)".into()),
        "tar" => Some("POSIX tar archive".into()),
        "wasm" => Some("WebAssembly (wasm) binary module version 0x1 (MVP)".into()),
        "xz" => Some("XZ compressed data".into()),
        "zip" => zip(bytes),
        "zst" => Some("Zstandard compressed data".into()),
        _ => None,
    };
    let format = kind.extension().to_uppercase();
    let description = description.unwrap_or_else(|| match kind.matcher_type() {
        MatcherType::Image => format!("{format} image data"),
        MatcherType::Audio => format!("{format} audio data"),
        MatcherType::Video => format!("{format} video data"),
        _ => format!("{format} data"),
    });
    Verdict::binary(description, kind.mime_type())
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

fn elf(bytes: &[u8]) -> Option<String> {
    let [class, order] = field(bytes, 4)?;
    let bits = ["32", "64"].get(usize::from(class).checked_sub(1)?)?;
    let order = ["LSB", "MSB"].get(usize::from(order).checked_sub(1)?)?;
    Some(format!("ELF {bits}-bit {order}"))
}

fn gif(bytes: &[u8]) -> Option<String> {
    let version = bytes.get(3..6)?.escape_ascii();
    let (width, height) = (
        u16::from_le_bytes(field(bytes, 6)?),
        u16::from_le_bytes(field(bytes, 8)?),
    );
    Some(format!(
        "GIF image data, version {version}, {width} x {height}"
    ))
}

fn png(bytes: &[u8]) -> Option<String> {
    let (width, height) = (
        u32::from_be_bytes(field(bytes, 16)?),
        u32::from_be_bytes(field(bytes, 20)?),
    );
    let [depth, color, _, _, interlacing] = field(bytes, 24)?;
    let color = match color {
        0 => " grayscale",
        2 => "/color RGB",
        3 => " colormap",
        4 => " gray+alpha",
        6 => "/color RGBA",
        _ => return None,
    };
    let non = if interlacing == 0 { "non-" } else { "" };
    Some(format!(
        "PNG image data, {width} x {height}, {depth}-bit{color}, {non}interlaced"
    ))
}

fn zip(bytes: &[u8]) -> Option<String> {
    if bytes.starts_with(b"PK\x05\x06") {
        return Some("Zip archive data (empty)".into());
    }
    let [version, _, _, _, method] = field(bytes, 4)?;
    let method = match method {
        0 => ", compression method=store",
        8 => ", compression method=deflate",
        _ => "",
    };
    let (major, minor) = (version / 10, version % 10);
    Some(format!(
        "Zip archive data, at least v{major}.{minor} to extract{method}"
    ))
}

fn gzip(bytes: &[u8], has_end: bool) -> Option<String> {
    let decoder = GzDecoder::new(bytes);
    let header = decoder.header()?;
    let mut parts = vec!["gzip compressed data".to_owned()];
    parts.extend(
        header
            .filename()
            .map(|name| format!("was {:?}", name.as_bstr())),
    );
    if header.mtime() != 0 {
        let time = Timestamp::from_second(header.mtime().into()).ok()?;
        let time = time::strftime(b"%a %b %e %T %Y", &time.to_zoned_datetime(TimeZone::UTC));
        parts.push(format!("last modified: {}", time.ok()?));
    }
    match bytes.get(8)? {
        2 => parts.push("max compression".into()),
        4 => parts.push("max speed".into()),
        _ => {}
    }
    if header.operating_system() == 3 {
        parts.push("from Unix".into());
    }
    if has_end {
        let size = u32::from_le_bytes(*bytes.last_chunk()?);
        parts.push(format!("original size modulo 2^32 {size}"));
    }
    Some(parts.join(", "))
}
