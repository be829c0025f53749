//! `echo` and `printf`.

use std::ffi::CString;
use std::time::SystemTime;

use super::flags::Flags;
use crate::state::{Exec, Shell, Unwind};
use crate::text::{Escapes, backslash_quote, decode, encode, unescape};

const MAX_WIDTH: u64 = 1 << 28;

pub async fn echo(shell: &mut Shell, _: &str, mut words: &[String]) -> Exec {
    let is_option = |word: &&String| {
        word.len() > 1 && word.starts_with('-') && word[1..].chars().all(|c| "neE".contains(c))
    };
    let (mut ends_line, mut has_escapes) = (true, false);
    while let Some(option) = words.first().filter(is_option) {
        ends_line &= !option.contains('n');
        has_escapes = option
            .rmatches(['e', 'E'])
            .next()
            .map_or(has_escapes, |letter| letter == "e");
        words = &words[1..];
    }
    let text = words.join(" ");
    let (text, stops) = if has_escapes {
        unescape(&text, Escapes::Echo)
    } else {
        (text, false)
    };
    shell
        .print(&if ends_line && !stops {
            text + "\n"
        } else {
            text
        })
        .await
}

pub async fn printf(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "v:")?;
    let [format, arguments @ ..] = flags.operands else {
        return Err(Unwind::usage("usage: printf [-v var] format [arguments]"));
    };
    let is_utc = shell
        .variables
        .text("TZ")
        .is_none_or(|zone| matches!(zone, "" | "UTC" | "UTC0" | "GMT" | "Etc/UTC"));
    let mut printer = Printer {
        arguments,
        out: Vec::new(),
        problem: None,
        is_utc,
    };
    loop {
        let before = printer.arguments.len();
        if printer.format(format).is_none() || [0, before].contains(&printer.arguments.len()) {
            break;
        }
    }
    match flags.value('v') {
        Some(name) => shell.store(
            name,
            &decode(
                printer
                    .out
                    .split(|&byte| byte == 0)
                    .next()
                    .unwrap_or_default(),
            ),
        )?,
        None => shell.fds.output(1)?.write(&printer.out).await?,
    }
    printer
        .problem
        .map_or(Ok(0), |problem| Err(Unwind::failed(problem)))
}

struct Printer<'a> {
    arguments: &'a [String],
    out: Vec<u8>,
    problem: Option<String>,
    is_utc: bool,
}

/// What stands between `%` and the conversion.
struct Layout {
    flags: String,
    width: usize,
    precision: Option<usize>,
}

impl<'a> Printer<'a> {
    fn next(&mut self) -> &'a str {
        self.arguments.split_off_first().map_or("", String::as_str)
    }

    fn fail<T>(&mut self, problem: String) -> Option<T> {
        self.problem = Some(problem);
        None
    }

    /// `None` stops all output.
    fn format(&mut self, mut format: &str) -> Option<()> {
        loop {
            let (literal, rest) = format.split_at(format.find('%').unwrap_or(format.len()));
            self.out
                .extend(&*encode(&unescape(literal, Escapes::Format).0));
            if rest.is_empty() {
                return Some(());
            }
            format = &rest[1..];
            let layout = self.layout(&mut format)?;
            if let Some((time_format, rest)) = format
                .strip_prefix('(')
                .and_then(|rest| rest.split_once(")T"))
            {
                let text = self.time(time_format)?;
                self.pad(&layout, &text);
                format = rest;
                continue;
            }
            let mut chars = format.trim_start_matches(['h', 'l', 'L', 'j', 'z']).chars();
            match chars.next() {
                Some(conversion) => self.convert(conversion, layout)?,
                None => return self.fail("`%': missing format character".into()),
            }
            format = chars.as_str();
        }
    }

    fn layout(&mut self, format: &mut &str) -> Option<Layout> {
        let rest = format.trim_start_matches(['-', '+', ' ', '#', '0', '\'']);
        let mut flags = format[..format.len() - rest.len()].replace('\'', "");
        *format = rest;
        let width = self.size(format)?;
        flags.extend((width < 0).then_some('-'));
        let mut precision = None;
        if let Some(rest) = format.strip_prefix('.') {
            *format = rest;
            precision = self.size(format)?.try_into().ok();
        }
        Some(Layout {
            flags,
            width: width.unsigned_abs() as usize,
            precision,
        })
    }

    fn size(&mut self, format: &mut &str) -> Option<i64> {
        let (digits, rest) = format.split_at(format.bytes().take_while(u8::is_ascii_digit).count());
        let (size, rest) = match format.strip_prefix('*') {
            Some(rest) => (self.integer(false), rest),
            None if digits.is_empty() => (0, rest),
            None => (digits.parse().unwrap_or(i64::MAX), rest),
        };
        *format = rest;
        if size.unsigned_abs() > MAX_WIDTH {
            self.fail(format!("{size}: too wide"))
        } else {
            Some(size)
        }
    }

    fn convert(&mut self, conversion: char, layout: Layout) -> Option<()> {
        let Layout {
            flags,
            width,
            precision,
        } = &layout;
        let precision = precision
            .map(|digits| format!(".{digits}"))
            .unwrap_or_default();
        match conversion {
            '%' => self.out.push(b'%'),
            's' | 'q' | 'b' => {
                let (text, stops) = match conversion {
                    's' => (self.next().into(), false),
                    'q' => (backslash_quote(self.next()), false),
                    _ => unescape(self.next(), Escapes::PercentB),
                };
                self.pad(&layout, &encode(&text));
                return (!stops).then_some(());
            }
            'c' => {
                let byte = encode(self.next()).first().copied().unwrap_or(0);
                self.pad(
                    &Layout {
                        precision: None,
                        ..layout
                    },
                    &[byte],
                );
            }
            'd' | 'i' | 'o' | 'u' | 'x' | 'X' => {
                let value = self.integer(!matches!(conversion, 'd' | 'i'));
                let format = CString::new(format!("%{flags}*{precision}ll{conversion}")).ok()?;
                // SAFETY: the format takes an int and a long long, and the buffer has that size.
                self.with_buffer(|buffer, size| unsafe {
                    libc::snprintf(buffer, size, format.as_ptr(), *width as i32, value)
                });
            }
            'e' | 'E' | 'f' | 'F' | 'g' | 'G' => {
                let value = self
                    .float(matches!(conversion, 'f' | 'F').then(|| layout.precision.unwrap_or(6)));
                let format = CString::new(format!("%{flags}*{precision}{conversion}")).ok()?;
                // SAFETY: the format takes an int and a double, and the buffer has that size.
                self.with_buffer(|buffer, size| unsafe {
                    libc::snprintf(buffer, size, format.as_ptr(), *width as i32, value)
                });
            }
            _ => return self.fail(format!("`{conversion}': invalid format character")),
        }
        Some(())
    }

    /// Calls `snprintf` once for the length and once for the text.
    fn with_buffer(&mut self, print: impl Fn(*mut libc::c_char, usize) -> i32) {
        let (start, length) = (
            self.out.len(),
            print(std::ptr::null_mut(), 0).max(0) as usize,
        );
        self.out.resize(start + length + 1, 0);
        print(self.out[start..].as_mut_ptr().cast(), length + 1);
        self.out.pop();
    }

    fn pad(&mut self, layout: &Layout, text: &[u8]) {
        let text = &text[..layout
            .precision
            .map_or(text.len(), |most| most.min(text.len()))];
        let padding = vec![b' '; layout.width.saturating_sub(text.len())];
        self.out.extend(
            if layout.flags.contains('-') {
                [text, &padding]
            } else {
                [&padding, text]
            }
            .concat(),
        );
    }

    /// Reads the next argument with `strtoll` or the like, which parses its longest valid prefix.
    fn number<T: From<u32>>(
        &mut self,
        parse: impl Fn(*const libc::c_char, *mut *mut libc::c_char) -> T,
    ) -> T {
        let text = self.next();
        if let Some(quoted) = text.strip_prefix(['\'', '"']) {
            let code = quoted.chars().next().map_or(0, u32::from);
            return T::from(if encode(quoted).len() < quoted.len() {
                code & 0xff
            } else {
                code
            });
        }
        let source = CString::new(text).unwrap_or_default();
        let mut end = std::ptr::null_mut();
        let value = parse(source.as_ptr(), &mut end);
        if end.addr() - source.as_ptr().addr() != text.len() {
            self.problem = Some(format!("{text}: invalid number"));
        }
        value
    }

    fn integer(&mut self, is_unsigned: bool) -> i64 {
        // SAFETY: `number` passes a C string and a place for a pointer.
        self.number(|text, end| unsafe {
            if is_unsigned {
                libc::strtoull(text, end, 0) as i64
            } else {
                libc::strtoll(text, end, 0)
            }
        })
    }

    fn float(&mut self, decimals: Option<usize>) -> f64 {
        let text = self.arguments.first().map_or("", String::as_str);
        // SAFETY: `number` passes a C string and a place for a pointer.
        let value = self.number(|text, end| unsafe { libc::strtod(text, end) });
        match decimals.and_then(|decimals| tie_goes_up(text, decimals)) {
            Some(true) => value.abs().next_up().copysign(value),
            Some(false) => value.abs().next_down().copysign(value),
            None => value,
        }
    }

    fn time(&mut self, format: &str) -> Option<Vec<u8>> {
        if !self.is_utc {
            return self.fail("%(…)T knows only UTC: use date".into());
        }
        let seconds = match if self.arguments.is_empty() {
            -1
        } else {
            self.integer(false)
        } {
            -2 | -1 => SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_secs() as i64,
            seconds => seconds,
        };
        let format = CString::new(encode(if format.is_empty() { "%X" } else { format })).ok()?;
        let mut text = vec![0_u8; 32 * format.count_bytes()];
        // SAFETY: all zeros is a valid `tm`, and the buffer has the size that `strftime` is told.
        let length = unsafe {
            let mut time = std::mem::zeroed();
            libc::gmtime_r(&seconds, &mut time);
            libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &time)
        };
        text.truncate(length);
        Some(text)
    }
}

/// Whether a decimal tie, such as 2.675 to two places, rounds up in bash. That depends on its value
/// with bash's 64-bit mantissa, and a double may round the other way.
fn tie_goes_up(text: &str, decimals: usize) -> Option<bool> {
    let (whole, fraction) = text
        .trim_start_matches('-')
        .trim_end_matches('0')
        .split_once('.')?;
    if fraction.len() != decimals + 1
        || !fraction.ends_with('5')
        || whole.len() + fraction.len() > 15
    {
        return None;
    }
    let mut numerator = [whole, fraction].concat().parse::<u128>().ok()?;
    let denominator = 10_u128.pow(fraction.len() as u32);
    while numerator / denominator < 1 << 63 {
        numerator *= 2;
    }
    let remainder = numerator % denominator;
    (remainder != 0).then_some(remainder * 2 > denominator)
}
