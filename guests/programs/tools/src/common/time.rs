//! File times and dates.

use std::fs::Metadata;
use std::io;
use std::time::SystemTime;

use anyhow::{Context, Result};
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::{Timestamp, ZonedDateTime};

pub fn modified(metadata: &Metadata) -> Timestamp {
    timestamp(metadata.modified())
}

/// Devices have no times, and count as made at the epoch.
pub fn timestamp(time: io::Result<SystemTime>) -> Timestamp {
    time.ok()
        .and_then(|time| time.try_into().ok())
        .unwrap_or_default()
}

pub fn local(time: Timestamp) -> ZonedDateTime {
    time.to_zoned_datetime(jiff::tz::TimeZone::system())
}

pub fn strftime(format: &[u8], time: &ZonedDateTime) -> Result<String> {
    let config = Config::new().custom(PosixCustom::new()).lenient(true);
    Ok(BrokenDownTime::from(time).to_string_with_config(&config, format)?)
}

/// Any date that `date -d` takes.
pub fn parse(text: &str) -> Result<Timestamp> {
    let time = parse_datetime::parse_datetime(text)
        .ok()
        .with_context(|| format!("invalid date '{text}'"))?;
    Ok(Timestamp::new(
        time.unix_epoch_second(),
        time.subsec_nanosecond(),
    )?)
}
