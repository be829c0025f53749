//! The forms of `--date`.

use git2::Time;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};

use crate::failure::Result;
use crate::output::counted;
use crate::system::raw;

pub fn parse(text: &str) -> Result<Time> {
    match raw::parse_date(text) {
        Some(time) => Ok(time),
        None => fatal!("invalid date format: {text}"),
    }
}

pub fn format(time: Time, style: &str) -> Result<String> {
    let pattern = match style {
        "default" => "%a %b %-d %H:%M:%S %Y %z",
        "iso" | "iso8601" => "%Y-%m-%d %H:%M:%S %z",
        "iso-strict" | "iso8601-strict" if time.offset_minutes() == 0 => "%Y-%m-%dT%H:%M:%SZ",
        "iso-strict" | "iso8601-strict" => "%Y-%m-%dT%H:%M:%S%:z",
        "rfc" | "rfc2822" => "%a, %-d %b %Y %H:%M:%S %z",
        "short" => "%Y-%m-%d",
        "raw" => "%s %z",
        "unix" => "%s",
        "relative" => return Ok(relative(time)),
        _ => match style.strip_prefix("format:") {
            Some(pattern) => pattern,
            None => unsupported!("--date={style}"),
        },
    };
    let offset = Offset::from_seconds(time.offset_minutes().saturating_mul(60));
    let zone = TimeZone::fixed(offset.unwrap_or(Offset::UTC));
    let moment = Timestamp::from_second(time.seconds()).unwrap_or_default();
    match jiff::fmt::strtime::format(pattern, &moment.to_zoned_datetime(zone)) {
        Ok(text) => Ok(text),
        Err(error) => fatal!("invalid date format '{pattern}': {error}"),
    }
}

fn relative(time: Time) -> String {
    let age = Timestamp::now().as_second().saturating_sub(time.seconds());
    let Ok(seconds) = usize::try_from(age.min(i32::MAX.into())) else {
        return "in the future".into();
    };
    let rounded = |amount: usize, unit: usize| (amount + unit / 2) / unit;
    let minutes = rounded(seconds, 60);
    let hours = rounded(minutes, 60);
    let days = rounded(hours, 24);
    let months = rounded(days * 24, 730);
    let amount = match days {
        _ if seconds < 90 => counted(seconds, "second"),
        _ if minutes < 90 => counted(minutes, "minute"),
        _ if hours < 36 => counted(hours, "hour"),
        ..14 => counted(days, "day"),
        14..70 => counted(rounded(days, 7), "week"),
        70..365 => counted(rounded(days, 30), "month"),
        365..1825 if months % 12 > 0 => {
            format!(
                "{}, {}",
                counted(months / 12, "year"),
                counted(months % 12, "month")
            )
        }
        _ => counted(rounded(days, 365), "year"),
    };
    amount + " ago"
}
