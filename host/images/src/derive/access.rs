//! The values of `--chown` and `--chmod`.

use std::io::Read;
use std::path::Path;

use super::files::Files;
use crate::error::{Error, Result, quote};
use crate::limits;

/// Reads `USER[:GROUP]`, with names from the image's own files. Without a group, the user's number
/// is also the group's.
pub(super) fn owner(text: &str, image: &impl Files) -> Result<(u32, u32)> {
    let (user, group) = text.split_once(':').unwrap_or((text, ""));
    let uid = id(user, "user", "etc/passwd", image)?;
    match group {
        "" => Ok((uid, uid)),
        group => Ok((uid, id(group, "group", "etc/group", image)?)),
    }
}

fn id(name: &str, what: &str, table: &str, image: &impl Files) -> Result<u32> {
    if let Ok(number) = name.parse() {
        return Ok(number);
    }
    let mut bytes = Vec::new();
    if let Some(content) = image.resolve(Path::new(table))?.1.and_then(|it| it.content) {
        content.read(|file| {
            let read = file.take(limits::JSON_BYTES).read_to_end(&mut bytes);
            read.map_err(Error::reading)
        })?;
    }
    let found = String::from_utf8_lossy(&bytes).lines().find_map(|line| {
        let mut fields = line.split(':');
        fields.next().filter(|first| *first == name)?;
        fields.nth(1)?.parse().ok()
    });
    // Defaults for an image that was made from `host`, which has these users but no layer with the
    // tables.
    let usual = match name {
        "root" => Some(0),
        "nobody" | "nogroup" if bytes.is_empty() => Some(65_534),
        _ => None,
    };
    found.or(usual).ok_or_else(|| {
        let name = quote(name);
        Error::invalid(format_args!("the image's /{table} has no {what} {name}"))
    })
}

/// What `chmod` would make of the mode `old`. `text` is octal, or such as `u=rwX,go-w`.
pub(super) fn mode(text: &str, old: u32, is_directory: bool) -> Result<u32> {
    let octal = || {
        u32::from_str_radix(text, 8)
            .ok()
            .filter(|mode| *mode <= 0o7777)
    };
    let change = |mode, clause| apply(clause, mode, is_directory);
    let new = match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => octal(),
        false => text.split(',').try_fold(old, change),
    };
    new.ok_or_else(|| {
        let text = quote(text);
        Error::invalid(format_args!("{text} is not a mode, such as 755 or u+x"))
    })
}

fn apply(clause: &str, mut mode: u32, is_directory: bool) -> Option<u32> {
    const OPERATORS: [char; 3] = ['+', '-', '='];
    let (classes, actions) = clause.split_at(clause.find(OPERATORS)?);
    let mut mask = if classes.is_empty() { 0o7777 } else { 0 };
    for class in classes.chars() {
        mask |= match class {
            'u' => 0o4700,
            'g' => 0o2070,
            'o' => 0o1007,
            'a' => 0o7777,
            _ => return None,
        };
    }
    for (operator, letters) in actions
        .matches(OPERATORS)
        .zip(actions.split(OPERATORS).skip(1))
    {
        let mut bits = 0;
        for letter in letters.chars() {
            bits |= match letter {
                'r' => 0o444,
                'w' => 0o222,
                'X' if !is_directory && mode & 0o111 == 0 => 0,
                'x' | 'X' => 0o111,
                's' => 0o6000,
                't' => 0o1000,
                _ => return None,
            };
        }
        mode = match operator {
            "+" => mode | (bits & mask),
            "-" => mode & !(bits & mask),
            _ => (mode & !mask) | (bits & mask),
        };
    }
    Some(mode)
}
