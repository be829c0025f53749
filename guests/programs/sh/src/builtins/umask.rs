//! `umask`. Each subshell has its own mask, which is passed to the host before each use.

use super::flags::Flags;
use crate::state::{Exec, Shell, Unwind};

const CLASSES: [(char, u32); 4] = [('u', 0o700), ('g', 0o070), ('o', 0o007), ('a', 0o777)];
const PERMISSIONS: [(char, u32); 3] = [('r', 0o444), ('w', 0o222), ('x', 0o111)];

pub async fn umask(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "pS")?;
    let mut prefix = "";
    match flags.operands.first() {
        Some(text) => {
            let invalid = || Unwind::failed(format!("{text}: invalid mode"));
            shell.umask = parse(text, shell.umask).ok_or_else(invalid)?;
            if !flags.has('S') {
                return Ok(0);
            }
        }
        None if flags.has('p') => {
            prefix = if flags.has('S') {
                "umask -S "
            } else {
                "umask "
            }
        }
        None => {}
    }
    let mask = match flags.has('S') {
        true => symbolic(!shell.umask),
        false => format!("{:04o}", shell.umask),
    };
    shell.print(&format!("{prefix}{mask}\n")).await
}

/// An octal mask, or changes such as `g-w,o=` to what the `old` mask allows.
fn parse(text: &str, old: u32) -> Option<u32> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        let mask = u32::from_str_radix(text, 8).ok();
        return mask.filter(|&mask| mask <= 0o7777).map(|mask| mask & 0o777);
    }
    let sum = |letters: &str, known: &[(char, u32)]| {
        letters.chars().try_fold(0, |sum, letter| {
            Some(sum | known.iter().find(|entry| entry.0 == letter)?.1)
        })
    };
    let mut allowed = !old;
    for clause in text.split(',') {
        let (who, rest) = clause.split_at(clause.find(['+', '-', '='])?);
        let who = sum(if who.is_empty() { "a" } else { who }, &CLASSES)?;
        let what = who & sum(&rest[1..], &PERMISSIONS)?;
        allowed = match &rest[..1] {
            "+" => allowed | what,
            "-" => allowed & !what,
            _ => allowed & !who | what,
        };
    }
    Some(!allowed & 0o777)
}

fn symbolic(allowed: u32) -> String {
    let clause = |&(class, who): &(char, u32)| {
        let given = PERMISSIONS.iter().filter(|it| allowed & who & it.1 != 0);
        format!("{class}={}", given.map(|it| it.0).collect::<String>())
    };
    Vec::from_iter(CLASSES[..3].iter().map(clause)).join(",")
}
