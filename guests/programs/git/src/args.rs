//! A command's options and operands.

use std::str::FromStr;

use crate::failure::Result;

pub struct Args {
    /// In the order given, each under its first name.
    options: Vec<(&'static str, Option<String>)>,
    /// Those before `--`.
    pub operands: Vec<String>,
    /// Those after `--`, if it was given.
    pub paths: Option<Vec<String>>,
}

/// One option of a command, written as its names with `|` between them. A trailing `=` means that
/// it needs a value, and `?` that one may be attached. The name `#` stands for a number, as in
/// `-5`.
#[derive(Clone, Copy)]
struct Known(&'static str);

impl Known {
    fn names(self) -> impl Iterator<Item = &'static str> {
        self.0.trim_end_matches(['=', '?']).split('|')
    }

    fn name(self) -> &'static str {
        self.names().next().unwrap_or_default()
    }

    fn takes_value(self) -> bool {
        self.0.ends_with(['=', '?'])
    }
}

fn dashed(name: &str) -> String {
    format!("{}{name}", if name.len() == 1 { "-" } else { "--" })
}

impl Args {
    /// `lists` hold the command's options, separated by spaces.
    pub fn parse(command: &str, words: Vec<String>, lists: &[&'static str]) -> Result<Self> {
        let known = || lists.iter().flat_map(|l| l.split_whitespace()).map(Known);
        let find = |name: &str| match known().find(|known| known.names().any(|n| n == name)) {
            Some(known) => Ok(known),
            None if name == "h" || name == "help" => {
                let names = known().flat_map(Known::names).filter(|name| *name != "#");
                let names: Vec<_> = names.map(dashed).collect();
                say!("usage: git {command} [options]\n\n{}", names.join(" "));
                exit!(129, "")
            }
            None => unsupported!("the option {} of git {command}", dashed(name)),
        };
        let (mut options, mut operands, mut paths) = (Vec::new(), Vec::new(), None);
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let mut add = |known: Known, attached: Option<&str>| -> Result {
                let mut value = attached.map(str::to_owned);
                if value.is_none() && known.0.ends_with('=') {
                    value = words.next();
                    if value.is_none() {
                        exit!(129, "error: {} requires a value", dashed(known.name()));
                    }
                } else if value.is_some() && !known.takes_value() {
                    exit!(129, "error: {} takes no value", dashed(known.name()));
                }
                options.push((known.name(), value));
                Ok(())
            };
            if word == "--" {
                paths = Some(words.by_ref().collect());
            } else if let Some(long) = word.strip_prefix("--") {
                match long.split_once('=') {
                    Some((name, value)) => add(find(name)?, Some(value))?,
                    None => add(find(long)?, None)?,
                }
            } else if let Some(letters) = word.strip_prefix('-').filter(|rest| !rest.is_empty()) {
                if let (Ok(_), Ok(known)) = (letters.parse::<u64>(), find("#")) {
                    add(known, Some(letters))?;
                    continue;
                }
                for (start, letter) in letters.char_indices() {
                    let (name, rest) = letters[start..].split_at(letter.len_utf8());
                    let known = find(name)?;
                    if known.takes_value() {
                        add(known, Some(rest).filter(|rest| !rest.is_empty()))?;
                        break;
                    }
                    add(known, None)?;
                }
            } else {
                operands.push(word);
            }
        }
        Ok(Self {
            options,
            operands,
            paths,
        })
    }

    pub fn count(&self, name: &str) -> usize {
        self.options.iter().filter(|(n, _)| *n == name).count()
    }

    pub fn has(&self, name: &str) -> bool {
        self.count(name) > 0
    }

    /// Of options that override each other, the one given last.
    pub fn last_of(&self, names: &[&str]) -> Option<&'static str> {
        let mut given = self.options.iter().map(|(name, _)| *name);
        given.rfind(|name| names.contains(name))
    }

    pub fn values(&self, name: &str) -> Vec<&str> {
        let named = self.options.iter().filter(|(n, _)| *n == name);
        named.filter_map(|(_, value)| value.as_deref()).collect()
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).pop()
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        match self.value(name).map(str::parse).transpose() {
            Ok(number) => Ok(number),
            Err(_) => exit!(129, "error: {} expects a numerical value", dashed(name)),
        }
    }

    /// The operands on both sides of `--`.
    pub fn words(&self) -> Vec<&str> {
        let all = self.operands.iter().chain(self.paths.iter().flatten());
        all.map(String::as_str).collect()
    }

    /// Refuses an option unless it has one of these values. No value counts as an empty one.
    pub fn allow(&self, name: &str, allowed: &[&str]) -> Result {
        match self.value(name).unwrap_or_default() {
            value if !self.has(name) || allowed.contains(&value) => Ok(()),
            "" => unsupported!("{}", dashed(name)),
            value => unsupported!("{}={value}", dashed(name)),
        }
    }

    /// Refuses any of `names`, which mean nothing in `context`.
    pub fn forbid(&self, names: &[&str], context: &str) -> Result {
        match self.last_of(names) {
            Some(name) => unsupported!("{} {context}", dashed(name)),
            None => Ok(()),
        }
    }
}
