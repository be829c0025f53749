//! The current record, which is split into fields only if one is asked for.

use std::ops::Range;
use std::rc::Rc;

use super::value::{Text, Value};
use crate::common::regex::{Regex, Scan};
use crate::common::text;

#[derive(Clone, Default)]
pub enum Splitter {
    #[default]
    Blanks,
    Characters,
    Byte(u8),
    Separator(Rc<Regex>),
    /// `FPAT`.
    Content(Rc<Regex>),
    /// `FIELDWIDTHS`.
    Widths(Rc<[usize]>),
}

impl Splitter {
    pub fn split(&self, line: &[u8], spans: &mut Vec<Range<usize>>) {
        spans.clear();
        if line.is_empty() {
            return;
        }
        let (mut start, mut scan) = (0, Scan::default());
        let mut push_until = |separator: Range<usize>| {
            if start < separator.start || !matches!(self, Self::Blanks) {
                spans.push(start..separator.start);
            }
            start = separator.end;
        };
        match self {
            Self::Blanks => {
                for (at, byte) in line.iter().enumerate() {
                    if matches!(byte, b' ' | b'\t' | b'\n') {
                        push_until(at..at + 1);
                    }
                }
            }
            Self::Byte(byte) => {
                memchr::memchr_iter(*byte, line).for_each(|at| push_until(at..at + 1))
            }
            Self::Separator(regex) => std::iter::from_fn(|| scan.next(regex, line, None))
                .filter(|found| !found.is_empty())
                .for_each(&mut push_until),
            Self::Content(regex) => {
                return spans.extend(std::iter::from_fn(|| scan.next(regex, line, None)));
            }
            Self::Characters => return by_width(line, std::iter::repeat(1), spans),
            Self::Widths(widths) => return by_width(line, widths.iter().copied(), spans),
        }
        push_until(line.len()..line.len());
    }
}

fn by_width(line: &[u8], widths: impl Iterator<Item = usize>, spans: &mut Vec<Range<usize>>) {
    let mut start = 0;
    for width in widths {
        if start == line.len() {
            return;
        }
        let end = start + text::char_offset(&line[start..], width);
        spans.push(start..end);
        start = end;
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unsplit,
    Split,
    /// `edited` holds the fields, and `line` agrees with it.
    Joined,
    /// `edited` holds the fields, and `line` is out of date.
    Edited,
}

#[derive(Default)]
pub struct Record {
    line: Text,
    splitter: Splitter,
    state: State,
    spans: Vec<Range<usize>>,
    edited: Vec<Value>,
}

impl Record {
    pub fn set(&mut self, line: &[u8], splitter: &Splitter) {
        match Rc::get_mut(&mut self.line) {
            Some(unshared) => line.clone_into(unshared),
            None => self.line = Rc::new(line.to_vec()),
        }
        self.splitter.clone_from(splitter);
        self.state = State::Unsplit;
    }

    /// The fields, if [`set_joined`](Self::set_joined) must be called before [`line`](Self::line).
    pub fn to_join(&self) -> Option<&[Value]> {
        (self.state == State::Edited).then_some(&self.edited)
    }

    pub fn set_joined(&mut self, line: Vec<u8>) {
        (self.line, self.state) = (Rc::new(line), State::Joined);
    }

    pub fn line(&self) -> Text {
        self.line.clone()
    }

    pub fn count(&mut self) -> usize {
        if self.state == State::Unsplit {
            self.splitter.split(&self.line, &mut self.spans);
            self.state = State::Split;
        }
        if self.state == State::Split {
            self.spans.len()
        } else {
            self.edited.len()
        }
    }

    /// `index` counts from 0.
    pub fn field(&mut self, index: usize) -> Value {
        if index >= self.count() {
            Value::input([])
        } else if self.state == State::Split {
            Value::input(&self.line[self.spans[index].clone()])
        } else {
            self.edited[index].clone()
        }
    }

    pub fn set_count(&mut self, count: usize) {
        self.count();
        if self.state == State::Split {
            self.edited = self
                .spans
                .iter()
                .map(|span| Value::input(&self.line[span.clone()]))
                .collect();
        }
        self.edited.resize_with(count, || Value::input([]));
        self.state = State::Edited;
    }

    pub fn set_field(&mut self, index: usize, value: Value) {
        let count = self.count().max(index + 1);
        self.set_count(count);
        self.edited[index] = value;
    }
}
