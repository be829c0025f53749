//! The `s` command.

use std::ops::Range;

use crate::common::regex::{Groups, Regex, Scan};
use crate::common::text;

pub struct Substitution {
    /// None stands for the pattern used last.
    pub pattern: Option<Regex>,
    pub replacement: Replacement,
    /// The number of the first match to replace, from 1.
    pub occurrence: usize,
    pub is_global: bool,
    pub prints: bool,
    pub executes: bool,
    pub output: Option<usize>,
}

impl Substitution {
    /// Puts the new text in `out`, unless there is nothing to replace.
    pub fn apply(
        &self,
        regex: &Regex,
        subject: &[u8],
        groups: &mut Groups,
        out: &mut Vec<u8>,
    ) -> bool {
        let (mut scan, mut count, mut copied) = (Scan::default(), 0, 0);
        let uses_groups = self.replacement.highest_group > 0;
        out.clear();
        while let Some(found) = scan.next(regex, subject, uses_groups.then_some(groups)) {
            count += 1;
            if count < self.occurrence {
                continue;
            }
            out.extend_from_slice(&subject[copied..found.start]);
            copied = found.end;
            self.replacement.expand(subject, found, groups, out);
            if !self.is_global {
                break;
            }
        }
        if count >= self.occurrence {
            out.extend_from_slice(&subject[copied..]);
        }
        count >= self.occurrence
    }
}

type Convert = fn(&[u8]) -> Vec<u8>;

enum Part {
    Text(Vec<u8>),
    Match,
    Group(usize),
    /// `\U`, `\L` or `\E`.
    CaseOfRest(Option<Convert>),
    /// `\u` or `\l`.
    CaseOfNext(Convert),
}

pub struct Replacement {
    parts: Vec<Part>,
    /// 0 if it refers to none.
    pub highest_group: usize,
}

impl Replacement {
    pub fn parse(mut source: &[u8]) -> Self {
        let (mut parts, mut highest_group) = (Vec::new(), 0);
        while !source.is_empty() {
            let (part, length) = match source {
                [b'&', ..] => (Part::Match, 1),
                [b'\\', b'0', ..] => (Part::Match, 2),
                [b'\\', digit @ b'1'..=b'9', ..] => {
                    let group = usize::from(digit - b'0');
                    highest_group = highest_group.max(group);
                    (Part::Group(group), 2)
                }
                [b'\\', b'U', ..] => (Part::CaseOfRest(Some(text::uppercase)), 2),
                [b'\\', b'L', ..] => (Part::CaseOfRest(Some(text::lowercase)), 2),
                [b'\\', b'E', ..] => (Part::CaseOfRest(None), 2),
                [b'\\', b'u', ..] => (Part::CaseOfNext(text::uppercase), 2),
                [b'\\', b'l', ..] => (Part::CaseOfNext(text::lowercase), 2),
                [b'\\', next, ..] => {
                    let (byte, length) = text::sed_escape(&source[1..]).unwrap_or((*next, 1));
                    (Part::Text(vec![byte]), 1 + length)
                }
                _ => (Part::Text(source[..1].to_vec()), 1),
            };
            source = &source[length..];
            match (parts.last_mut(), part) {
                (Some(Part::Text(earlier)), Part::Text(more)) => earlier.extend(more),
                (_, part) => parts.push(part),
            }
        }
        Self {
            parts,
            highest_group,
        }
    }

    fn expand(&self, subject: &[u8], found: Range<usize>, groups: &Groups, out: &mut Vec<u8>) {
        let (mut case_of_rest, mut case_of_next): (Option<Convert>, Option<Convert>) = (None, None);
        for part in &self.parts {
            let mut piece: &[u8] = match part {
                Part::Text(text) => text,
                Part::Match => &subject[found.clone()],
                Part::Group(index) => &subject[groups.get(*index).unwrap_or_default()],
                Part::CaseOfRest(convert) => {
                    case_of_rest = *convert;
                    continue;
                }
                Part::CaseOfNext(convert) => {
                    case_of_next = Some(*convert);
                    continue;
                }
            };
            if let Some(convert) = case_of_next.take_if(|_| !piece.is_empty()) {
                let (first, rest) = piece.split_at(text::char_len(piece));
                out.extend(convert(first));
                piece = rest;
            }
            match case_of_rest {
                Some(convert) => out.extend(convert(piece)),
                None => out.extend_from_slice(piece),
            }
        }
    }
}
