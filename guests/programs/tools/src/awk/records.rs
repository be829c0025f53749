//! Cuts input into records, as `RS` says.

use std::io::{self, BufRead};
use std::rc::Rc;

use crate::common::input::Input;
use crate::common::regex::{Regex, Scan};

pub enum Separator {
    Byte(u8),
    Pattern(Rc<Regex>),
    /// `RS = ""`, with the pattern for blank lines.
    Paragraph(Rc<Regex>),
}

#[derive(Default)]
pub struct Raw {
    pub text: Vec<u8>,
    pub terminator: Vec<u8>,
}

impl Separator {
    /// False at the end of the input.
    pub fn read(&self, input: &mut Input, raw: &mut Raw) -> io::Result<bool> {
        raw.terminator.clear();
        match self {
            Self::Byte(byte) => {
                let Some(record) = input.record(*byte)? else {
                    return Ok(false);
                };
                record.text.clone_into(&mut raw.text);
                raw.terminator.extend(record.terminated.then_some(byte));
                Ok(true)
            }
            Self::Pattern(regex) => read_until(regex, input, raw),
            Self::Paragraph(regex) => {
                while input.peek(1)? == b"\n" {
                    input.consume(1);
                }
                read_until(regex, input, raw)
            }
        }
    }
}

fn read_until(regex: &Regex, input: &mut Input, raw: &mut Raw) -> io::Result<bool> {
    let mut has_ended = false;
    loop {
        let (pending, mut scan) = (input.pending(), Scan::default());
        let found =
            std::iter::from_fn(|| scan.next(regex, pending, None)).find(|found| !found.is_empty());
        let separator = found.unwrap_or(pending.len()..pending.len());
        // A match that reaches the end of the buffer may go on in what is still unread.
        if separator.end < pending.len() || has_ended {
            pending[..separator.start].clone_into(&mut raw.text);
            raw.terminator
                .extend_from_slice(&pending[separator.clone()]);
            input.consume(separator.end);
            return Ok(separator.end > 0);
        }
        // Doubling keeps the repeated searches of one long record linear.
        let wanted = if pending.len() < 4096 {
            pending.len() + 1
        } else {
            pending.len() * 2
        };
        has_ended = input.peek(wanted)?.len() < wanted;
    }
}
