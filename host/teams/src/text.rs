//! Quoting other people's text in a message: briefly, and with no control characters.

use std::fmt::Write;

/// How many names a message lists.
const MOST_LISTED: usize = 10;
const LONGEST_NAME: usize = 40;

/// Spells out control characters, except for newlines and tabs, and those that reorder text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (c.is_control() && c != '\n' && c != '\t') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// The start of `text`, as one printable line of at most `width` characters.
pub fn excerpt(text: &str, width: usize) -> String {
    let text = text.trim();
    let first = text.lines().next().unwrap_or_default();
    let mut shown: String = first.chars().take(width).collect();
    if shown.len() < text.len() {
        shown.push('…');
    }
    printable(&shown)
}

/// `text`, or its start and its end if it has more than `most` characters. Both ends are kept
/// because a message names its subject first and its remedy last.
pub fn shorten(text: &str, most: usize) -> String {
    let starts = || text.char_indices().map(|(at, _)| at);
    match (starts().nth(most / 2), starts().nth_back(most / 2)) {
        (Some(head), Some(tail)) if head < tail => format!("{}…{}", &text[..head], &text[tail..]),
        _ => text.to_owned(),
    }
}

/// The first few of `names`, with `separator` between them, and how many more there are.
pub(crate) fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>, separator: &str) -> String {
    let more = names.len().saturating_sub(MOST_LISTED);
    let shown = names
        .take(MOST_LISTED)
        .map(|name| excerpt(name, LONGEST_NAME));
    let mut text = shown.collect::<Vec<_>>().join(separator);
    if more > 0 {
        let _ = write!(text, "{separator}{more} more");
    }
    text
}

/// The message of a parser that saw one line of a file, without its misleading line number.
pub fn json_error_in_line(error: &serde_json::Error) -> String {
    error
        .to_string()
        .replace(" at line 1 column ", " at column ")
}
