//! `=~`, by the C library, whose matches are POSIX's leftmost and longest like bash's.

use std::ffi::{CString, c_char, c_int, c_long, c_void};

use crate::text::{Charset, decode, encode};

const EXTENDED: c_int = 1;
const IGNORE_CASE: c_int = 2;

/// `regex_t`, with room to spare for its private fields.
#[repr(C)]
struct Compiled {
    groups: usize,
    private: [*mut c_void; 15],
}

/// `regmatch_t`
#[repr(C)]
#[derive(Clone, Copy)]
struct Span {
    start: c_long,
    end: c_long,
}

unsafe extern "C" {
    fn regcomp(regex: *mut Compiled, source: *const c_char, flags: c_int) -> c_int;
    fn regexec(
        regex: *const Compiled,
        text: *const c_char,
        count: usize,
        spans: *mut Span,
        flags: c_int,
    ) -> c_int;
    fn regfree(regex: *mut Compiled);
}

/// The whole match and each group, or nothing if there is no match. `None` for a bad expression.
pub fn captures(
    source: &str,
    text: &str,
    charset: Charset,
    ignores_case: bool,
) -> Option<Vec<String>> {
    let (source, text) = (
        CString::new(encode(source)).ok()?,
        CString::new(encode(text)).ok()?,
    );
    let is_utf8 = charset == Charset::Utf8 && source.to_str().and(text.to_str()).is_ok();
    let mut regex = Compiled {
        groups: 0,
        private: [std::ptr::null_mut(); 15],
    };
    // SAFETY: the strings end with NUL, `regex` is used only once compiled and is freed once, and
    // `spans` has the length that `regexec` is told.
    let spans = unsafe {
        libc::setlocale(
            libc::LC_CTYPE,
            if is_utf8 { c"C.UTF-8" } else { c"C" }.as_ptr(),
        );
        if regcomp(
            &mut regex,
            source.as_ptr(),
            EXTENDED | if ignores_case { IGNORE_CASE } else { 0 },
        ) != 0
        {
            return None;
        }
        let mut spans = vec![Span { start: -1, end: -1 }; regex.groups + 1];
        if regexec(&regex, text.as_ptr(), spans.len(), spans.as_mut_ptr(), 0) != 0 {
            spans.clear();
        }
        regfree(&mut regex);
        spans
    };
    let group = |span: &Span| {
        decode(
            text.as_bytes()
                .get(span.start as usize..span.end as usize)
                .unwrap_or_default(),
        )
    };
    Some(spans.iter().map(group).collect())
}
