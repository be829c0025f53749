//! Local time by `$TZ`, since wasi-libc knows only UTC, and GNU's additions to `strftime`.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::sync::Mutex;

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use libc::{time_t, tm};

#[unsafe(no_mangle)]
unsafe extern "C" fn port_localtime_r(time: &time_t, fields: *mut tm) -> *mut tm {
    let Ok(instant) = Timestamp::from_second(*time) else {
        return ptr::null_mut();
    };
    let zone = TimeZone::system();
    let info = zone.to_offset_info(instant);
    let offset = info.offset().seconds();
    // SAFETY: the caller passes room for a `tm`, which `gmtime_r` fills unless it returns null.
    let filled = unsafe { libc::gmtime_r(&(time + time_t::from(offset)), fields).as_mut() };
    filled.map_or(ptr::null_mut(), |fields| {
        fields.tm_isdst = c_int::from(info.dst().is_dst());
        fields.__tm_gmtoff = offset;
        fields.__tm_zone = lasting(info.abbreviation());
        fields
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn port_mktime(fields: *mut tm) -> time_t {
    // SAFETY: the caller passes a `tm`.
    let as_utc = unsafe { libc::timegm(fields) };
    let instant = Timestamp::from_second(as_utc)
        .and_then(|as_utc| TimeZone::system().to_timestamp(Offset::UTC.to_datetime(as_utc)));
    instant.map_or(-1, |instant| {
        // SAFETY: as above.
        unsafe { port_localtime_r(&instant.as_second(), fields) };
        instant.as_second()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn port_strftime(
    out: *mut c_char,
    size: usize,
    format: *const c_char,
    fields: &tm,
) -> usize {
    // SAFETY: the format is a C string, and so is the zone's name if there is one.
    let (format, zone) = unsafe {
        let zone = (!fields.__tm_zone.is_null()).then(|| CStr::from_ptr(fields.__tm_zone));
        (CStr::from_ptr(format), zone.unwrap_or(c"UTC"))
    };
    let (mut known, mut rest) = (Vec::new(), format.to_bytes());
    while !rest.is_empty() {
        let (text, length): (&[u8], _) = match rest {
            [b'%', b'k', ..] => (b"%_H", 2),
            [b'%', b'l', ..] => (b"%_I", 2),
            [b'%', b'-', b'k', ..] => (b"%-H", 3),
            [b'%', b'-', b'l', ..] => (b"%-I", 3),
            [b'%', b'P', ..] => (if fields.tm_hour < 12 { b"am" } else { b"pm" }, 2),
            [b'%', b'Z', ..] => (zone.to_bytes(), 2),
            [b'%', _, ..] => (&rest[..2], 2),
            _ => (&rest[..1], 1),
        };
        known.extend(text);
        rest = &rest[length..];
    }
    known.push(0);
    // SAFETY: `known` is a C string, and the caller passes room for `size` bytes.
    unsafe { libc::strftime(out, size, known.as_ptr().cast(), fields) }
}

/// A C string that lives as long as the program. A zone has only a few names.
fn lasting(name: &str) -> *const c_char {
    static NAMES: Mutex<Vec<CString>> = Mutex::new(Vec::new());
    let mut names = NAMES.lock().unwrap_or_else(|poison| poison.into_inner());
    let name = CString::new(name).unwrap_or_default();
    let index = names.iter().position(|known| *known == name);
    let index = index.unwrap_or_else(|| {
        names.push(name);
        names.len() - 1
    });
    names[index].as_ptr()
}
