//! Brace expansion, which works on a word's source text.

use super::scan;

const MAX_WORDS: usize = 10_000_000;

pub fn expand(word: &str) -> Result<Vec<String>, String> {
    let mut words = vec![String::new()];
    let (mut copied, mut at) = (0, 0);
    while let Ok(Some(open)) = scan::find(word, at, b"{") {
        at = open + 1;
        let end = match scan::skip_balanced(word, open, b'}') {
            Ok(end) => end,
            Err(unclosed) if unclosed.wants.is_some() => continue,
            Err(error) => return Err(error.message),
        };
        let Some(items) = items(&word[open + 1..end - 1])? else {
            continue;
        };
        check_count(words.len().saturating_mul(items.len()))?;
        let between = &word[copied..open];
        words = words
            .iter()
            .flat_map(|start| {
                items
                    .iter()
                    .map(move |item| [start, between, item].concat())
            })
            .collect();
        (copied, at) = (end, end);
    }
    Ok(words
        .into_iter()
        .map(|start| start + &word[copied..])
        .collect())
}

fn check_count(count: usize) -> Result<(), String> {
    if count > MAX_WORDS {
        return Err(format!("brace expansion: more than {MAX_WORDS} words"));
    }
    Ok(())
}

/// What the text between a pair of braces stands for, if it is a list or a sequence.
fn items(text: &str) -> Result<Option<Vec<String>>, String> {
    let mut items = Vec::new();
    let (mut start, mut at) = (0, 0);
    while let Ok(Some(found)) = scan::find(text, at, b"{,") {
        at = found + 1;
        if text[found..].starts_with('{') {
            at = scan::skip_balanced(text, found, b'}').unwrap_or(at);
        } else {
            items.extend(expand(&text[start..found])?);
            check_count(items.len())?;
            start = at;
        }
    }
    if start == 0 {
        return sequence(text).transpose();
    }
    items.extend(expand(&text[start..])?);
    Ok(Some(items))
}

fn sequence(text: &str) -> Option<Result<Vec<String>, String>> {
    let (first, rest) = text.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let step = step.parse::<i64>().ok()?.unsigned_abs().max(1);
    let (from, to, letters) = match (first.as_bytes(), last.as_bytes()) {
        (&[from], &[to]) if from.is_ascii_alphabetic() && to.is_ascii_alphabetic() => {
            (from.into(), to.into(), true)
        }
        _ => (first.parse::<i64>().ok()?, last.parse::<i64>().ok()?, false),
    };
    let is_padded =
        |number: &str| number.len() > 1 && number.trim_start_matches('-').starts_with('0');
    let width = if is_padded(first) || is_padded(last) {
        first.len().max(last.len())
    } else {
        0
    };
    if width > u16::MAX.into() {
        return Some(Err("brace expansion: a number is too long".into()));
    }
    let steps = from.abs_diff(to) / step;
    let item = |index: u64| {
        let value = match from <= to {
            true => from.wrapping_add_unsigned(index * step),
            false => from.wrapping_sub_unsigned(index * step),
        };
        match char::from(value as u8) {
            _ if !letters => format!("{value:0width$}"),
            letter if letter.is_ascii_alphabetic() => letter.into(),
            symbol => format!("\\{symbol}"),
        }
    };
    Some(
        check_count(steps.try_into().unwrap_or(usize::MAX))
            .map(|()| (0..=steps).map(item).collect()),
    )
}
