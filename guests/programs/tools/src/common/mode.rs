//! Modes as `ls -l` shows them, and as `chmod` takes them.

use anyhow::{Result, bail};

const ALL: u32 = 0o7777;
const SET_ID: u32 = 0o6000;

pub fn text(kind: char, mode: u32) -> String {
    let mut text = String::from(kind);
    for (shift, special, letters) in [
        (6, 0o4000, b"-xSs"),
        (3, 0o2000, b"-xSs"),
        (0, 0o1000, b"-xTt"),
    ] {
        let bits = mode >> shift;
        text.push(if bits & 4 == 0 { '-' } else { 'r' });
        text.push(if bits & 2 == 0 { '-' } else { 'w' });
        text.push(
            letters[usize::from(bits & 1 != 0) + 2 * usize::from(mode & special != 0)].into(),
        );
    }
    text
}

/// What `change`, such as `640` or `u+x,go=`, makes of `mode`.
pub fn changed(mut mode: u32, change: &str, is_directory: bool, umask: u32) -> Result<u32> {
    if let Some(bits) = octal(change) {
        return Ok(bits);
    }
    for clause in change.split(',') {
        let mut actions = clause.trim_start_matches(['u', 'g', 'o', 'a']);
        let named = clause[..clause.len() - actions.len()]
            .chars()
            .fold(0, |bits, who| {
                bits | match who {
                    'u' => 0o4700,
                    'g' => 0o2070,
                    'o' => 0o1007,
                    _ => ALL,
                }
            });
        loop {
            let Some(rest) = actions.strip_prefix(['+', '-', '=']) else {
                bail!("invalid mode '{change}'");
            };
            let (letters, rest) = rest.split_at(rest.find(['+', '-', '=']).unwrap_or(rest.len()));
            let (bits, cleared) = match (octal(letters), permissions(letters, mode, is_directory)) {
                (Some(bits), _) if named == 0 => (bits, ALL),
                (_, Some(bits)) if named == 0 => (bits & !umask, ALL),
                (_, Some(bits)) => (bits & named, named),
                _ => bail!("invalid mode '{change}'"),
            };
            mode = match actions.as_bytes()[0] {
                b'+' => mode | bits,
                b'-' => mode & !bits,
                _ => mode & !cleared | bits,
            };
            actions = rest;
            if actions.is_empty() {
                break;
            }
        }
    }
    Ok(mode)
}

fn octal(text: &str) -> Option<u32> {
    let bits = u32::from_str_radix(text, 8).ok()?;
    (bits <= ALL && !text.starts_with('+')).then_some(bits)
}

/// The bits that `letters` stand for, in all three classes.
fn permissions(letters: &str, mode: u32, is_directory: bool) -> Option<u32> {
    let copy = |shift: u32| Some((mode >> shift & 7) * 0o111);
    match letters {
        "u" => copy(6),
        "g" => copy(3),
        "o" => copy(0),
        _ => letters.chars().try_fold(0, |bits, letter| {
            let more = match letter {
                'r' => 0o444,
                'w' => 0o222,
                'X' if !is_directory && mode & 0o111 == 0 => 0,
                'x' | 'X' => 0o111,
                's' => SET_ID,
                't' => 0o1000,
                _ => return None,
            };
            Some(bits | more)
        }),
    }
}
