//! What `diff` and `patch` both write of the unified format.

use std::ops::Range;

pub fn unified_span(lines: &Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}
