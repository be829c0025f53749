//! A builtin's options.

use std::str::FromStr;

use crate::state::{Exec, Unwind};

pub struct Flags<'a> {
    found: Vec<(char, &'a str)>,
    pub operands: &'a [String],
}

impl<'a> Flags<'a> {
    /// `letters` is as for `getopts`.
    pub fn parse(arguments: &'a [String], letters: &str) -> Exec<Self> {
        Self::parse_long(arguments, letters, &[])
    }

    /// `long` gives the letter for each long option.
    pub fn parse_long(
        mut operands: &'a [String],
        letters: &str,
        long: &[(&str, char)],
    ) -> Exec<Self> {
        let mut found = Vec::new();
        let takes_value = |letter| letters.contains(&format!("{letter}:"));
        let unknown =
            |option: &str| Unwind::usage(format!("{option}: unknown or unsupported option"));
        while let Some(word) = operands
            .first()
            .filter(|word| word.len() > 1 && word.starts_with('-'))
        {
            operands = &operands[1..];
            let mut value_for = |attached: Option<&'a str>| {
                let value = attached.or_else(|| operands.split_off_first().map(String::as_str));
                value.ok_or_else(|| Unwind::usage(format!("{word}: option requires an argument")))
            };
            if word == "--" {
                break;
            }
            if let Some(option) = word.strip_prefix("--") {
                let (name, value) = option
                    .split_once('=')
                    .map_or((option, None), |(name, value)| (name, Some(value)));
                let &(_, letter) = long
                    .iter()
                    .find(|known| known.0 == name)
                    .ok_or_else(|| unknown(word))?;
                found.push((
                    letter,
                    if takes_value(letter) {
                        value_for(value)?
                    } else {
                        ""
                    },
                ));
                continue;
            }
            for (index, letter) in word.char_indices().skip(1) {
                if letter == ':' || !letters.contains(letter) {
                    return Err(unknown(&format!("-{letter}")));
                }
                if takes_value(letter) {
                    found.push((
                        letter,
                        value_for(Some(&word[index + 1..]).filter(|rest| !rest.is_empty()))?,
                    ));
                    break;
                }
                found.push((letter, ""));
            }
        }
        Ok(Self { found, operands })
    }

    pub fn has(&self, letter: char) -> bool {
        self.value(letter).is_some()
    }

    /// Which of the mutually overriding options in `letters` came last.
    pub fn last_of(&self, letters: &str) -> Option<char> {
        let mut given = self.found.iter().map(|found| found.0);
        given.rfind(|&letter| letters.contains(letter))
    }

    pub fn value(&self, letter: char) -> Option<&'a str> {
        self.values(letter).next_back()
    }

    pub fn values(&self, letter: char) -> impl DoubleEndedIterator<Item = &'a str> {
        self.found
            .iter()
            .filter(move |found| found.0 == letter)
            .map(|found| found.1)
    }

    pub fn number<T: FromStr>(&self, letter: char) -> Exec<Option<T>> {
        self.value(letter).map(number).transpose()
    }
}

pub fn number<T: FromStr>(text: &str) -> Exec<T> {
    text.trim()
        .parse()
        .map_err(|_| Unwind::failed(format!("{text}: invalid number")))
}
