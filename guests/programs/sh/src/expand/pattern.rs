//! Shell patterns, with the extended forms.
//!
//! Matching tracks the set of positions reached, so it does not backtrack.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::text::{Charset, join};

/// What must be escaped to stand for itself.
pub const SPECIAL: &str = "\\*?[]()|!^-+@";
const MAX_GROUP_NESTING: usize = 32;

#[derive(Clone)]
enum Node {
    Char(char),
    Any,
    Star,
    Set {
        negated: bool,
        ranges: Vec<RangeInclusive<char>>,
        classes: Vec<String>,
    },
    /// One of `?*+@!` and its alternatives.
    Group(char, Vec<Vec<Node>>),
}

impl Node {
    fn is_group(&self) -> bool {
        matches!(self, Self::Group(..))
    }
}

/// A group, and the positions that it is tried from.
type Attempt = (*const Node, Vec<usize>);

/// The text that a pattern is being matched against.
struct Subject<'a> {
    text: &'a [char],
    /// Memoises where each attempt ends. Otherwise each level of nested groups would multiply the
    /// time.
    group_ends: RefCell<BTreeMap<Attempt, Vec<usize>>>,
}

impl<'a> Subject<'a> {
    fn new(text: &'a [char]) -> Self {
        let group_ends = RefCell::default();
        Self { text, group_ends }
    }
}

pub struct Pattern {
    nodes: Vec<Node>,
    ignores_case: bool,
}

impl Pattern {
    pub fn new(source: &str, charset: Charset, ignores_case: bool) -> Self {
        Self {
            nodes: parse(&charset.split(source), 0),
            ignores_case,
        }
    }

    /// The only text that it matches, if it has no wildcard.
    pub fn literal(&self) -> Option<String> {
        let chars = self.nodes.iter().map(|node| match node {
            Node::Char(c) => Some(*c),
            _ => None,
        });
        chars.collect::<Option<Vec<_>>>().map(|chars| join(&chars))
    }

    pub fn starts_with_star(&self) -> bool {
        matches!(self.nodes.first(), Some(Node::Star))
    }

    pub fn matches(&self, text: &[char]) -> bool {
        self.prefix_lengths(text).last() == Some(&text.len())
    }

    /// The length of each prefix that matches, shortest first.
    pub fn prefix_lengths(&self, text: &[char]) -> Vec<usize> {
        self.advance(&self.nodes, &Subject::new(text), vec![0])
    }

    pub fn suffix_lengths(&self, text: &[char]) -> Vec<usize> {
        let mut nodes = self.nodes.clone();
        reverse(&mut nodes);
        self.advance(
            &nodes,
            &Subject::new(&text.iter().rev().copied().collect::<Vec<_>>()),
            vec![0],
        )
    }

    fn advance(&self, nodes: &[Node], subject: &Subject, mut positions: Vec<usize>) -> Vec<usize> {
        let text = subject.text;
        for node in nodes {
            let Some(&first) = positions.first() else {
                break;
            };
            match node {
                Node::Star => positions = (first..=text.len()).collect(),
                Node::Group(kind, choices) if choices.iter().flatten().any(Node::is_group) => {
                    let key = (std::ptr::from_ref(node), positions);
                    let known = subject.group_ends.borrow().get(&key).cloned();
                    positions = known.unwrap_or_else(|| {
                        self.advance_group(*kind, choices, subject, key.1.clone())
                    });
                    subject
                        .group_ends
                        .borrow_mut()
                        .insert(key, positions.clone());
                }
                Node::Group(kind, choices) => {
                    positions = self.advance_group(*kind, choices, subject, positions)
                }
                single => positions.retain_mut(|position| {
                    *position += 1;
                    text.get(*position - 1)
                        .is_some_and(|&c| self.accepts(single, c))
                }),
            }
        }
        positions
    }

    fn advance_group(
        &self,
        kind: char,
        choices: &[Vec<Node>],
        subject: &Subject,
        mut starts: Vec<usize>,
    ) -> Vec<usize> {
        let once = |starts: &[usize]| -> BTreeSet<usize> {
            choices
                .iter()
                .flat_map(|choice| self.advance(choice, subject, starts.to_vec()))
                .collect()
        };
        let mut ends = BTreeSet::new();
        if matches!(kind, '?' | '*') {
            ends.extend(&starts);
        }
        match kind {
            '!' => {
                for start in starts {
                    let excluded = once(&[start]);
                    ends.extend((start..=subject.text.len()).filter(|end| !excluded.contains(end)));
                }
            }
            '*' | '+' => {
                while !starts.is_empty() {
                    starts = once(&starts)
                        .into_iter()
                        .filter(|&end| ends.insert(end))
                        .collect();
                }
            }
            _ => ends.extend(once(&starts)),
        }
        ends.into_iter().collect()
    }

    fn accepts(&self, node: &Node, c: char) -> bool {
        let either_case = |test: &dyn Fn(char) -> bool| {
            test(c) || (self.ignores_case && c.to_lowercase().chain(c.to_uppercase()).any(test))
        };
        match node {
            Node::Char(wanted) => either_case(&|c| c == *wanted),
            Node::Set {
                negated,
                ranges,
                classes,
            } => {
                let is_member = either_case(&|c| ranges.iter().any(|range| range.contains(&c)))
                    || classes.iter().any(|class| is_in_class(class, c));
                is_member != *negated
            }
            _ => true,
        }
    }
}

fn is_in_class(class: &str, c: char) -> bool {
    match class {
        "alnum" => c.is_alphanumeric(),
        "alpha" => c.is_alphabetic(),
        "ascii" => c.is_ascii(),
        "blank" => c == ' ' || c == '\t',
        "cntrl" => c.is_control(),
        "digit" => c.is_ascii_digit(),
        "graph" => c != ' ' && is_in_class("print", c),
        "lower" => c.is_lowercase(),
        "print" => !c.is_control() && c < '\u{100000}',
        "punct" => c.is_ascii_punctuation(),
        "space" => c.is_whitespace(),
        "upper" => c.is_uppercase(),
        "word" => c.is_alphanumeric() || c == '_',
        "xdigit" => c.is_ascii_hexdigit(),
        _ => false,
    }
}

fn reverse(nodes: &mut [Node]) {
    nodes.reverse();
    for node in nodes {
        if let Node::Group(_, choices) = node {
            choices.iter_mut().for_each(|choice| reverse(choice));
        }
    }
}

fn parse(mut source: &[char], depth: usize) -> Vec<Node> {
    let mut nodes = Vec::new();
    while let Some((&c, rest)) = source.split_first() {
        let compound = match (c, rest) {
            ('\\', [escaped, rest @ ..]) => Some((Node::Char(*escaped), rest)),
            ('?' | '*' | '+' | '@' | '!', ['(', rest @ ..]) if depth < MAX_GROUP_NESTING => {
                parse_group(c, rest, depth)
            }
            ('[', _) => parse_set(rest),
            _ => None,
        };
        let simple = match c {
            '*' => Node::Star,
            '?' => Node::Any,
            _ => Node::Char(c),
        };
        let (node, rest) = compound.unwrap_or((simple, rest));
        nodes.push(node);
        source = rest;
    }
    nodes
}

fn parse_group(kind: char, source: &[char], depth: usize) -> Option<(Node, &[char])> {
    let (mut choices, mut start, mut at, mut open) = (Vec::new(), 0, 0, 0);
    loop {
        match source.get(at)? {
            '\\' => at += 1,
            '(' => open += 1,
            ')' if open > 0 => open -= 1,
            '|' | ')' if open == 0 => {
                choices.push(parse(&source[start..at], depth + 1));
                start = at + 1;
                if source[at] == ')' {
                    return Some((Node::Group(kind, choices), &source[start..]));
                }
            }
            _ => {}
        }
        at += 1;
    }
}

fn parse_set(source: &[char]) -> Option<(Node, &[char])> {
    fn take_char(source: &mut &[char]) -> Option<char> {
        match *source.split_off_first()? {
            '\\' => source.split_off_first().copied(),
            c => Some(c),
        }
    }
    let negated = matches!(source.first(), Some('!' | '^'));
    let mut source = &source[usize::from(negated)..];
    let (mut ranges, mut classes) = (Vec::new(), Vec::new());
    loop {
        match source {
            [']', rest @ ..] if ranges.len() + classes.len() > 0 => {
                return Some((
                    Node::Set {
                        negated,
                        ranges,
                        classes,
                    },
                    rest,
                ));
            }
            ['[', ':', rest @ ..]
                if let Some(end) = rest.windows(2).position(|w| w == [':', ']']) =>
            {
                classes.push(rest[..end].iter().collect());
                source = &rest[end + 2..];
            }
            _ => {
                let low = take_char(&mut source)?;
                let is_range = matches!(source, ['-', high, ..] if *high != ']');
                source = &source[usize::from(is_range)..];
                ranges.push(
                    low..=if is_range {
                        take_char(&mut source)?
                    } else {
                        low
                    },
                );
            }
        }
    }
}
