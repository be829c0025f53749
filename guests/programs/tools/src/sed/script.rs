//! A parsed sed script. Blocks and labels have become jumps.

use super::substitute::Substitution;
use crate::common::regex::Regex;

pub struct Script {
    pub commands: Vec<Command>,
    /// The files that `w`, `W` and `s///w` name.
    pub outputs: Vec<String>,
    /// The files that `R` names.
    pub inputs: Vec<String>,
}

pub struct Command {
    pub first: Option<Address>,
    pub last: Option<Address>,
    pub is_negated: bool,
    pub action: Action,
}

/// An empty pattern stands for the one used last.
pub type Pattern = Option<Regex>;

pub enum Address {
    Line(u64),
    LastLine,
    Step {
        first: u64,
        step: u64,
    },
    Matching(Pattern),
    /// `+N`, only at the end of a range.
    Following(u64),
    /// `~N`, only at the end of a range.
    Multiple(u64),
}

pub enum Action {
    /// `{`. If it is not selected, the script goes on at `end`.
    Block {
        end: usize,
    },
    Jump {
        to: usize,
        when: Condition,
    },
    Append(Vec<u8>),
    Change(Vec<u8>),
    Insert(Vec<u8>),
    AppendFile(String),
    AppendLineOf(usize),
    Delete,
    DeleteFirstLine,
    Clear,
    Execute(Option<String>),
    Get,
    GetAppend,
    Hold,
    HoldAppend,
    Exchange,
    Next,
    NextAppend,
    Print,
    PrintFirstLine,
    PrintFileName,
    PrintLineNumber,
    PrintEscaped(Option<usize>),
    Quit(u8),
    QuitSilently(u8),
    Substitute(Box<Substitution>),
    Transliterate(Vec<(Vec<u8>, Vec<u8>)>),
    Write(usize),
    WriteFirstLine(usize),
}

#[derive(Clone, Copy)]
pub enum Condition {
    Always,
    Substituted,
    NotSubstituted,
}
