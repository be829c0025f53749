//! Variables and their dynamic scopes. A subshell shares them until either side writes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;

use crate::text::{double_quote, encode, quote};

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Unset,
    Scalar(String),
    Indexed(BTreeMap<i64, String>),
    Associative(Table),
}

pub enum Key {
    Index(i64),
    Name(String),
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(f),
            Self::Name(name) => name.fmt(f),
        }
    }
}

impl Value {
    pub fn list(items: impl IntoIterator<Item = String>) -> Self {
        Self::Indexed((0..).zip(items).collect())
    }

    pub fn first(&self) -> Option<&str> {
        self.get(&Key::Index(0))
    }

    pub fn get(&self, key: &Key) -> Option<&str> {
        match (self, key) {
            (Self::Scalar(text), Key::Index(0)) => Some(text),
            (Self::Indexed(items), Key::Index(index)) => items.get(index),
            (Self::Associative(table), Key::Name(name)) => table.get(name),
            (Self::Associative(table), Key::Index(index)) => table.get(&index.to_string()),
            _ => None,
        }
        .map(String::as_str)
    }

    /// The place for an element, which is made if need be. With a key, a scalar becomes an array.
    pub fn slot(&mut self, key: Option<Key>) -> &mut String {
        match (&mut *self, &key) {
            (Self::Unset, None) => *self = Self::Scalar(String::new()),
            (Self::Unset | Self::Scalar(_), Some(_)) => self.make_indexed(),
            _ => {}
        }
        match (self, key.unwrap_or(Key::Index(0))) {
            (Self::Scalar(text), _) => text,
            (Self::Indexed(items), Key::Index(index)) => items.entry(index).or_default(),
            (Self::Indexed(items), Key::Name(_)) => items.entry(0).or_default(),
            (Self::Associative(table), Key::Name(name)) => table.slot(name),
            (Self::Associative(table), Key::Index(index)) => table.slot(index.to_string()),
            (Self::Unset, _) => unreachable!("it was given a value above"),
        }
    }

    pub fn remove(&mut self, key: &Key) {
        match (&mut *self, key) {
            (Self::Scalar(_), Key::Index(0)) => *self = Self::Unset,
            (Self::Indexed(items), Key::Index(index)) => _ = items.remove(index),
            (Self::Associative(table), Key::Name(name)) => _ = table.entries.remove(name),
            _ => {}
        }
    }

    pub fn make_indexed(&mut self) {
        if matches!(self, Self::Unset | Self::Scalar(_)) {
            *self = Self::list(self.first().map(String::from));
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Unset => 0,
            Self::Scalar(_) => 1,
            Self::Indexed(items) => items.len(),
            Self::Associative(table) => table.entries.len(),
        }
    }

    /// One past the highest index.
    pub fn end(&self) -> i64 {
        match self {
            Self::Indexed(items) => items
                .keys()
                .next_back()
                .map_or(0, |last| last.saturating_add(1)),
            _ => self.count() as i64,
        }
    }

    pub fn entries(&self) -> Vec<(String, &str)> {
        match self {
            Self::Unset => Vec::new(),
            Self::Scalar(text) => vec![("0".into(), text)],
            Self::Indexed(items) => items
                .iter()
                .map(|(i, text)| (i.to_string(), &**text))
                .collect(),
            Self::Associative(table) => table.in_order(),
        }
    }

    /// The right side of an assignment that would give this value.
    pub fn source(&self) -> Option<String> {
        let element = |(key, text): (String, &str)| {
            let key = if quote(&key) == key {
                key
            } else {
                double_quote(&key)
            };
            format!("[{key}]={}", double_quote(text))
        };
        let elements = || {
            self.entries()
                .into_iter()
                .map(element)
                .collect::<Vec<_>>()
                .join(" ")
        };
        match self {
            Self::Unset => None,
            Self::Scalar(text) => Some(double_quote(text)),
            Self::Associative(_) if self.count() > 0 => Some(format!("({} )", elements())),
            _ => Some(format!("({})", elements())),
        }
    }
}

/// An associative array.
#[derive(Clone, Default)]
pub struct Table {
    /// Each value with the time of its insertion.
    entries: BTreeMap<String, (u64, String)>,
    insertions: u64,
}

impl Table {
    fn get(&self, key: &str) -> Option<&String> {
        self.entries.get(key).map(|(_, value)| value)
    }

    fn slot(&mut self, key: String) -> &mut String {
        self.insertions += 1;
        &mut self
            .entries
            .entry(key)
            .or_insert((self.insertions, String::new()))
            .1
    }

    /// Scripts print tables unsorted, so this keeps bash's order: by FNV-1 bucket, newest first.
    fn in_order(&self) -> Vec<(String, &str)> {
        let bucket = |key: &str| {
            let step = |hash: u32, &byte: &u8| hash.wrapping_mul(16_777_619) ^ byte as i8 as u32;
            encode(key).iter().fold(2_166_136_261, step) % 1024
        };
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_cached_key(|(key, (time, _))| (bucket(key), Reverse(*time)));
        entries
            .into_iter()
            .map(|(key, (_, value))| (key.clone(), &**value))
            .collect()
    }
}

/// The letters of `declare` that stay with a variable, in the order that it prints them.
pub const ATTRIBUTES: &str = "inrxlu";

#[derive(Clone, Default)]
pub struct Variable {
    pub value: Value,
    attributes: u8,
}

impl Variable {
    pub fn exported(text: String) -> Self {
        let mut variable = Self::from(Value::Scalar(text));
        variable.set_attribute('x', true);
        variable
    }

    fn bit(attribute: char) -> u8 {
        ATTRIBUTES
            .bytes()
            .position(|letter| attribute == letter.into())
            .map_or(0, |index| 1 << index)
    }

    pub fn has(&self, attribute: char) -> bool {
        self.attributes != 0 && self.attributes & Self::bit(attribute) != 0
    }

    pub fn set_attribute(&mut self, attribute: char, on: bool) {
        self.attributes &= !Self::bit(attribute);
        self.attributes |= if on { Self::bit(attribute) } else { 0 };
    }

    pub fn letters(&self) -> String {
        let kind = match self.value {
            Value::Indexed(_) => Some('a'),
            Value::Associative(_) => Some('A'),
            _ => None,
        };
        kind.into_iter()
            .chain(ATTRIBUTES.chars().filter(|&letter| self.has(letter)))
            .collect()
    }

    /// As `declare -p` prints it.
    pub fn declaration(&self, name: &str) -> String {
        let value = self.value.source().map(|source| format!("={source}"));
        format!(
            "declare -{:-<1} {name}{}",
            self.letters(),
            value.unwrap_or_default()
        )
    }
}

impl From<Value> for Variable {
    fn from(value: Value) -> Self {
        Self {
            value,
            attributes: 0,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ScopeKind {
    #[default]
    Global,
    Function,
    /// The assignments in front of a command.
    Command,
}

#[derive(Clone, Default)]
struct Scope {
    kind: ScopeKind,
    variables: Rc<BTreeMap<String, Rc<Variable>>>,
}

/// Scopes that were removed from the stack. The global scope is never removed.
pub struct Locals(Vec<Scope>);

/// Innermost last.
#[derive(Clone)]
pub struct Variables(Vec<Scope>);

impl Default for Variables {
    fn default() -> Self {
        Self(vec![Scope::default()])
    }
}

impl Variables {
    pub fn push(&mut self, kind: ScopeKind) {
        self.0.push(Scope {
            kind,
            ..Scope::default()
        });
    }

    pub fn pop(&mut self) {
        self.0.pop();
    }

    /// Removes the innermost scope, so that the caller can put it back later.
    pub fn lift(&mut self) -> Locals {
        Locals(self.0.split_off(self.0.len().max(2) - 1))
    }

    /// Leaves only the global scope.
    pub fn pop_all(&mut self) -> Locals {
        Locals(self.0.split_off(1))
    }

    pub fn push_all(&mut self, locals: Locals) {
        self.0.extend(locals.0);
    }

    pub fn is_local(&self, name: &str) -> bool {
        self.scope_of(name) > 0
    }

    pub fn get(&self, name: &str) -> Option<&Rc<Variable>> {
        self.0
            .iter()
            .rev()
            .find_map(|scope| scope.variables.get(name))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.value.first()
    }

    fn scope_of(&self, name: &str) -> usize {
        self.0
            .iter()
            .rposition(|scope| scope.variables.contains_key(name))
            .unwrap_or(0)
    }

    /// Whether it is a local of a caller, which a new local may hide even if it is readonly.
    pub fn is_outer_local(&self, name: &str) -> bool {
        let current = self
            .0
            .iter()
            .rposition(|scope| scope.kind == ScopeKind::Function);
        (1..current.unwrap_or(0)).contains(&self.scope_of(name))
    }

    fn entry_at(&mut self, scope: usize, name: &str) -> &mut Variable {
        let variables = Rc::make_mut(&mut self.0[scope].variables);
        Rc::make_mut(variables.entry(name.into()).or_default())
    }

    /// The visible variable, or a new global one.
    pub fn entry(&mut self, name: &str) -> &mut Variable {
        self.entry_at(self.scope_of(name), name)
    }

    /// The variable in the innermost scope of that kind. A new one is exported if it shadows an
    /// exported one.
    pub fn entry_in(&mut self, kind: ScopeKind, name: &str) -> &mut Variable {
        let scope = self
            .0
            .iter()
            .rposition(|scope| scope.kind == kind)
            .unwrap_or(0);
        let hides_export =
            self.scope_of(name) < scope && self.get(name).is_some_and(|v| v.has('x'));
        let variable = self.entry_at(scope, name);
        if hides_export {
            variable.set_attribute('x', true);
        }
        variable
    }

    pub fn set(&mut self, name: &str, text: impl Into<String>) {
        self.entry(name).value = Value::Scalar(text.into());
    }

    pub fn remove(&mut self, name: &str) {
        let scope = self.scope_of(name);
        let current = self
            .0
            .iter()
            .rposition(|scope| scope.kind == ScopeKind::Function);
        if current == Some(scope) {
            // It stays local for the rest of the function.
            *self.entry_at(scope, name) = Variable::default();
        } else {
            Rc::make_mut(&mut self.0[scope].variables).remove(name);
        }
    }

    pub fn visible(&self) -> BTreeMap<&str, &Variable> {
        let mut visible = BTreeMap::new();
        for (name, variable) in self.0.iter().flat_map(|scope| scope.variables.iter()) {
            visible.insert(&**name, &**variable);
        }
        visible
    }
}
