//! `alias` and `unalias`. The lexer expands what they define.

use std::rc::Rc;

use super::flags::Flags;
use crate::state::{Exec, Shell, Unwind};
use crate::text::single_quote;

pub fn definition(name: &str, text: &str) -> String {
    format!("alias {name}={}", single_quote(text))
}

pub async fn alias(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "p")?;
    let (mut lines, mut result) = (Vec::new(), Ok(0));
    if flags.operands.is_empty() || flags.has('p') {
        lines.extend(
            shell
                .aliases
                .iter()
                .map(|(name, text)| definition(name, text) + "\n"),
        );
    }
    let is_special = |c| " \t\n/$`'\"\\;&|<>()".contains(c);
    for operand in flags.operands {
        match (operand.split_once('='), shell.aliases.get(operand)) {
            (Some((name, _)), _) if name.is_empty() || name.contains(is_special) => {
                result = Err(Unwind::failed(format!("`{name}': invalid alias name")));
            }
            (Some((name, text)), _) => {
                Rc::make_mut(&mut shell.aliases).insert(name.into(), text.into());
            }
            (None, Some(text)) => lines.push(definition(operand, text) + "\n"),
            (None, None) => result = Err(Unwind::failed(format!("{operand}: not found"))),
        }
    }
    shell.print(&lines.concat()).await.and(result)
}

pub async fn unalias(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "a")?;
    let aliases = Rc::make_mut(&mut shell.aliases);
    if flags.has('a') {
        aliases.clear();
        return Ok(0);
    }
    if flags.operands.is_empty() {
        return Err(Unwind::usage("usage: unalias [-a] name [name ...]"));
    }
    let mut result = Ok(0);
    for name in flags.operands {
        if aliases.remove(name).is_none() {
            result = Err(Unwind::failed(format!("{name}: not found")));
        }
    }
    result
}
