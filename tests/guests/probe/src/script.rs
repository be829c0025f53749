//! Splits a script into statements at `;`, and those into words. `{ … }` is one word.

pub fn parse(script: &str) -> Vec<Vec<&str>> {
    let statements = split_outside_braces(script, ';').into_iter();
    statements
        .map(words)
        .filter(|words| !words.is_empty())
        .collect()
}

fn words(statement: &str) -> Vec<&str> {
    let words = split_outside_braces(statement, ' ').into_iter();
    words
        .filter(|word| !word.is_empty())
        .map(unbraced)
        .collect()
}

fn unbraced(word: &str) -> &str {
    let inside = word
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    inside.unwrap_or(word)
}

fn split_outside_braces(text: &str, separator: char) -> Vec<&str> {
    let mut depth = 0;
    let is_boundary = |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == separator && depth == 0
    };
    text.split(is_boundary).collect()
}
