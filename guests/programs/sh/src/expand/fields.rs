//! Splits the results of unquoted expansions at `$IFS`.

use std::ops::Range;

use super::pattern;
use super::piece::Piece;
use crate::text::escape;

#[derive(Default)]
pub struct Field {
    pub text: String,
    quoted: Vec<Range<usize>>,
    may_be_pattern: bool,
}

impl Field {
    fn push_unquoted(&mut self, text: &str) {
        self.may_be_pattern |= text.contains(['*', '?', '[', '(']);
        self.text += text;
    }

    pub fn pattern(&self) -> Option<String> {
        self.may_be_pattern.then(|| {
            let (mut out, mut copied) = (String::new(), 0);
            for range in &self.quoted {
                out += &self.text[copied..range.start];
                out += &escape(&self.text[range.clone()], |c| pattern::SPECIAL.contains(c));
                copied = range.end;
            }
            out + &self.text[copied..]
        })
    }
}

pub(super) fn split(pieces: Vec<Piece>, ifs: &str) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut current: Option<Field> = None;
    // In `a , b` the blank has already ended the field that the comma would end.
    let mut ended_by_blank = false;
    for mut piece in pieces {
        if let (Piece::LooseGap(_), Some(separator)) = (&piece, ifs.chars().next()) {
            piece = Piece::Loose(separator.into());
        }
        match piece {
            Piece::Literal(text) => current.get_or_insert_default().push_unquoted(&text),
            Piece::Quoted(text) => {
                let field = current.get_or_insert_default();
                field
                    .quoted
                    .push(field.text.len()..field.text.len() + text.len());
                field.text += &text;
            }
            Piece::Gap(_) | Piece::LooseGap(_) => fields.extend(current.take()),
            Piece::Loose(text) => {
                for chunk in text.split_inclusive(|c| ifs.contains(c)) {
                    let separator = chunk.chars().next_back().filter(|&c| ifs.contains(c));
                    let content = &chunk[..chunk.len() - separator.map_or(0, char::len_utf8)];
                    if !content.is_empty() {
                        current.get_or_insert_default().push_unquoted(content);
                    }
                    match separator {
                        None => {}
                        Some(' ' | '\t' | '\n') => {
                            ended_by_blank |= current.is_some();
                            fields.extend(current.take());
                        }
                        Some(_) => {
                            if current.is_some() || !ended_by_blank {
                                fields.push(current.take().unwrap_or_default());
                            }
                            ended_by_blank = false;
                        }
                    }
                }
            }
        }
    }
    fields.extend(current);
    fields
}
