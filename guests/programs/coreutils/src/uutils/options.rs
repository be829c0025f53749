//! The options that uutils would ignore, crash on or misread on WASI.

use std::ffi::OsString;

use clap::parser::ValueSource;
use uucore::error::UResult;

use crate::cli::fail;

/// Fails if the command line has an option that cannot be honoured.
pub fn refuse_unsupported(name: &str, words: &[OsString]) -> UResult<()> {
    // Each has its name in uutils, and as it is written.
    let (app, options): (fn() -> clap::Command, &[_]) = match name {
        "date" => (
            uu_date::uu_app,
            &[("set", "--set"), ("resolution", "--resolution")],
        ),
        "rm" => (uu_rm::uu_app, &[("one-file-system", "--one-file-system")]),
        "split" => (uu_split::uu_app, &[("filter", "--filter")]),
        "truncate" => (uu_truncate::uu_app, &[("io-blocks", "--io-blocks")]),
        "tee" => (
            uu_tee::uu_app,
            &[
                ("ignore-pipe-errors", "-p"),
                ("output-error", "--output-error"),
            ],
        ),
        _ => return Ok(()),
    };
    let is_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
    if !words.iter().any(is_option) {
        return Ok(());
    }
    let Ok(matches) = app().try_get_matches_from(words) else {
        return Ok(());
    };
    let is_given = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
    if let Some((_, option)) = options.iter().find(|(id, _)| is_given(id)) {
        return fail(format!("{option}: not supported"));
    }
    if name == "rm"
        && matches
            .get_raw("preserve-root")
            .into_iter()
            .flatten()
            .any(|it| it == "all")
    {
        return fail("--preserve-root=all: not supported");
    }
    Ok(())
}

/// Turns `-Dw2` into `-D -w2` and, where `number` is the option that a bare number stands for,
/// `-5` into `-l5`. uutils would take the digits of the first for such a number too.
pub fn spell_out(words: Vec<OsString>, app: &clap::Command, number: Option<&str>) -> Vec<OsString> {
    let needs_value =
        |arg: &&clap::Arg| arg.get_action().takes_values() && !arg.is_require_equals_set();
    let with_values: Vec<_> = app.get_arguments().filter(needs_value).collect();
    let is_letter = |letter| {
        with_values
            .iter()
            .any(|arg| arg.get_short() == Some(letter))
    };
    let is_long = |name: &str| {
        let mut longs = with_values.iter().filter_map(|arg| arg.get_long());
        longs.any(|long| long.starts_with(name))
    };
    let (mut words, mut spelled) = (words.into_iter(), Vec::new());
    while let Some(word) = words.next() {
        let letters = word.to_str().and_then(|word| word.strip_prefix('-'));
        let letters = letters.unwrap_or_default();
        if let Some(name) = letters.strip_prefix('-') {
            let following = if name.is_empty() {
                usize::MAX
            } else {
                is_long(name).into()
            };
            spelled.push(word);
            spelled.extend(words.by_ref().take(following));
        } else if let Some(at) = letters.find(is_letter) {
            let (flags, option) = letters.split_at(at);
            spelled.extend((!flags.is_empty()).then(|| format!("-{flags}").into()));
            spelled.push(format!("-{option}").into());
            spelled.extend(words.by_ref().take((option.len() == 1).into()));
        } else if let Some(option) = number.filter(|_| letters.parse::<u64>().is_ok()) {
            spelled.push(format!("{option}{letters}").into());
        } else {
            spelled.push(word);
        }
    }
    spelled
}
