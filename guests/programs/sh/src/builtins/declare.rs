//! `declare` and its relatives, and `unset`.

use std::rc::Rc;

use super::flags::Flags;
use crate::exec::Then;
use crate::exec::assign::{Assigned, Assignment};
use crate::state::variables::{ATTRIBUTES, ScopeKind, Table, Value};
use crate::state::{Exec, Shell, Unwind};
use crate::text::{is_name, split_subscript};

pub const NAMES: [&str; 5] = ["declare", "export", "local", "readonly", "typeset"];

/// The letters given after `-` and after `+`.
#[derive(Default)]
struct Letters {
    on: String,
    off: String,
}

pub async fn run_with_words(shell: &mut Shell, name: &str, words: &[String]) -> Exec {
    run(shell, name, words, Vec::new()).await
}

/// `assignments` replace the words at their indexes.
pub async fn run(
    shell: &mut Shell,
    command: &str,
    words: &[String],
    assignments: Vec<(usize, Assignment)>,
) -> Exec {
    let (letters, first) = parse_letters(command, words)?;
    let in_function = shell.frames.iter().any(|frame| frame.name != "source");
    if command == "local" && !in_function {
        return Err(Unwind::failed("can only be used in a function"));
    }
    if letters.on.contains(['f', 'F']) {
        return functions(shell, &letters, &words[first..]).await;
    }
    if letters.on.contains('p') || first == words.len() {
        return print(shell, &letters, &words[first..]).await;
    }
    let is_local =
        in_function && !letters.on.contains('g') && !matches!(command, "export" | "readonly");
    let mut assignments = assignments.into_iter().peekable();
    let mut result = Ok(0);
    for (index, word) in words.iter().enumerate().skip(first) {
        let assignment = assignments
            .next_if(|(at, _)| *at == index)
            .map(|(_, assignment)| assignment);
        let assignment = assignment.or_else(|| parse_assignment(word));
        let name = assignment
            .as_ref()
            .map_or(split_subscript(word).0, |assignment| &assignment.name)
            .to_owned();
        let declared = match is_name(&name) {
            true if letters.on.contains('g') && shell.variables.is_local(&name) => {
                let locals = shell.variables.pop_all();
                let declared = declare(shell, &name, assignment, &letters, false).await;
                shell.variables.push_all(locals);
                declared
            }
            true => declare(shell, &name, assignment, &letters, is_local).await,
            false => Err(Unwind::failed(format!("`{word}': not a valid identifier"))),
        };
        result = result.and(declared);
    }
    result
}

fn parse_letters(command: &str, words: &[String]) -> Exec<(Letters, usize)> {
    let mut letters = Letters::default();
    let known = match command {
        "export" => "aAfnp",
        "readonly" => "aAfp",
        _ => "aAfFgilnprux",
    };
    let count = words
        .iter()
        .take_while(|word| word.starts_with(['-', '+']))
        .count();
    for (sign, word) in words[..count]
        .iter()
        .filter(|word| *word != "--")
        .map(|word| word.split_at(1))
    {
        if word.is_empty() {
            return Err(Unwind::usage(format!("{sign}: not supported")));
        }
        if let Some(letter) = word.chars().find(|&letter| !known.contains(letter)) {
            return Err(Unwind::usage(format!(
                "{sign}{letter}: unknown or unsupported option"
            )));
        }
        *if sign == "-" {
            &mut letters.on
        } else {
            &mut letters.off
        } += word;
    }
    match command {
        "export" if letters.on.contains('n') => {
            (letters.on, letters.off) = (letters.on.replace('n', ""), "x".into())
        }
        "export" => letters.on.push('x'),
        "readonly" => letters.on.push('r'),
        _ => {}
    }
    Ok((letters, count))
}

/// Reads a word that only became `name=value` by expansion.
fn parse_assignment(word: &str) -> Option<Assignment> {
    let (target, text) = word.split_once('=')?;
    let (name, subscript) = split_subscript(target.strip_suffix('+').unwrap_or(target));
    let (appends, value) = (target.ends_with('+'), Assigned::Text(text.into()));
    Some(Assignment {
        name: name.into(),
        subscript: subscript.map(String::from),
        appends,
        value,
    })
}

async fn declare(
    shell: &mut Shell,
    name: &str,
    assignment: Option<Assignment>,
    letters: &Letters,
    is_local: bool,
) -> Exec {
    let is_reference = letters.on.contains('n') || letters.off.contains('n');
    if is_local {
        if shell
            .variables
            .get(name)
            .is_some_and(|variable| variable.has('r'))
            && !shell.variables.is_outer_local(name)
        {
            return Err(Unwind::failed(format!("{name}: readonly variable")));
        }
        shell.variables.entry_in(ScopeKind::Function, name);
    }
    let name = &if is_reference {
        name
    } else {
        split_subscript(shell.dereference(name)).0
    }
    .to_owned();
    let variable = shell.variables.entry(name);
    match &variable.value {
        _ if letters.off.contains('r') && variable.has('r') => {
            return Err(Unwind::failed(format!("{name}: readonly variable")));
        }
        Value::Indexed(_) | Value::Associative(_) if letters.off.contains(['a', 'A']) => {
            return Err(Unwind::failed(format!(
                "{name}: cannot destroy array variables in this way"
            )));
        }
        Value::Indexed(_) if letters.on.contains('A') => {
            return Err(Unwind::failed(format!(
                "{name}: cannot convert indexed to associative array"
            )));
        }
        Value::Unset | Value::Scalar(_) if letters.on.contains('A') => {
            variable.value = Value::Associative(Table::default())
        }
        _ if letters.on.contains('a') => variable.value.make_indexed(),
        _ => {}
    }
    for letter in letters
        .on
        .chars()
        .chain(letters.off.chars())
        .filter(|&letter| letter != 'r')
    {
        variable.set_attribute(letter, letters.on.contains(letter));
    }
    for (given, opposite) in [('l', 'u'), ('u', 'l')] {
        if letters.on.contains(given) {
            variable.set_attribute(opposite, false);
        }
    }
    match assignment {
        Some(Assignment {
            value: Assigned::Text(target),
            ..
        }) if is_reference => {
            if target == *name {
                variable.set_attribute('n', false);
                return Err(Unwind::failed(format!("{name}: circular name reference")));
            }
            variable.value = Value::Scalar(target);
        }
        Some(Assignment {
            value: Assigned::Text(text),
            ..
        }) if letters.on.contains(['a', 'A']) && text.starts_with('(') && text.ends_with(')') => {
            shell.eval(format!("{name}={text}"), Then::GoOn).await?;
        }
        Some(assignment) => shell.apply(assignment)?,
        None => {}
    }
    if letters.on.contains('r') {
        shell.variables.entry(name).set_attribute('r', true);
    }
    Ok(0)
}

async fn print(shell: &mut Shell, letters: &Letters, names: &[String]) -> Exec {
    let (mut out, mut result) = (String::new(), Ok(0));
    for name in names {
        match shell
            .variables
            .get(name)
            .cloned()
            .or_else(|| shell.variable(name))
        {
            Some(variable) => out += &(variable.declaration(name) + "\n"),
            None => result = Err(Unwind::failed(format!("{name}: not found"))),
        }
    }
    let wanted = letters
        .on
        .chars()
        .filter(|&letter| "aA".contains(letter) || ATTRIBUTES.contains(letter));
    for (name, variable) in shell
        .variables
        .visible()
        .into_iter()
        .filter(|_| names.is_empty())
    {
        if wanted
            .clone()
            .all(|letter| variable.letters().contains(letter))
        {
            out += &(variable.declaration(name) + "\n");
        }
    }
    shell.print(&out).await.and(result)
}

async fn functions(shell: &mut Shell, letters: &Letters, names: &[String]) -> Exec {
    let all: Vec<_> = shell.functions.keys().cloned().collect();
    let (mut out, mut status) = (String::new(), 0);
    for name in if names.is_empty() { &all } else { names } {
        match shell.functions.get(name) {
            None if letters.on.contains('x') => {
                return Err(Unwind::failed(format!("{name}: not a function")));
            }
            None => status = 1,
            Some(_) if letters.off.contains('x') => {
                shell.exported_functions.retain(|exported| exported != name)
            }
            Some(_) if letters.on.contains('x') && !names.is_empty() => {
                shell.exported_functions.push(name.clone())
            }
            Some(_) if letters.on.contains('x') && !shell.exported_functions.contains(name) => {}
            Some(_) if letters.on.contains('r') => {
                return Err(Unwind::usage("-f: readonly functions are not supported"));
            }
            Some(_) if letters.on.contains('F') && names.is_empty() => {
                out += &format!("declare -f {name}\n")
            }
            Some(_) if letters.on.contains('F') => out += &format!("{name}\n"),
            Some(function) => out += &format!("{name} () \n{}\n", function.body_text()),
        }
    }
    shell.print(&out).await.and(Ok(status))
}

pub async fn unset(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "fnv")?;
    for operand in flags.operands {
        let (name, subscript) = split_subscript(operand);
        let target = if flags.has('n') {
            name
        } else {
            shell.dereference(name)
        }
        .to_owned();
        let (name, referenced) = split_subscript(&target);
        match (
            shell.variables.get(name).filter(|_| !flags.has('f')),
            subscript.or(referenced),
        ) {
            (None, _) if flags.has('v') => {}
            (None, _) => _ = Rc::make_mut(&mut shell.functions).remove(name),
            (Some(variable), _) if variable.has('r') => {
                return Err(Unwind::failed(format!(
                    "{name}: cannot unset: readonly variable"
                )));
            }
            (_, None | Some("@" | "*")) => shell.variables.remove(name),
            (_, Some(subscript)) => {
                let key = shell.key(name, &shell.late_subscript(subscript))?;
                shell.variables.entry(name).value.remove(&key);
            }
        }
    }
    Ok(0)
}
