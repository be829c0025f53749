//! Builtins that change the shell's settings.

use super::flags::{Flags, number};
use crate::exec::traps::{SIGNALS, signal_number};
use crate::state::options::{self, SET, SHOPT, Switch};
use crate::state::variables::Value;
use crate::state::{Exec, Shell, Unwind};
use crate::text::{quote, single_quote};

pub async fn set(shell: &mut Shell, _: &str, mut arguments: &[String]) -> Exec {
    match arguments {
        [] => return print_variables(shell).await,
        [only] if only == "-o" => return shopt(shell, "", arguments).await,
        [only] if only == "+o" => return shopt(shell, "", &["-po".into()]).await,
        _ => {}
    }
    while let Some((word, mut rest)) = arguments.split_first() {
        if word == "-" {
            shell.options.set(Switch::XTrace, false);
        }
        if word == "--" || (word == "-" && !rest.is_empty()) {
            shell.arguments = rest.into();
            break;
        }
        if !word.starts_with(['-', '+']) {
            shell.arguments = arguments.into();
            break;
        }
        shell
            .options
            .apply(word, &mut rest)
            .map_err(Unwind::usage)?;
        arguments = rest;
    }
    Ok(0)
}

async fn print_variables(shell: &Shell) -> Exec {
    let mut out = String::new();
    for (name, variable) in shell.variables.visible() {
        let source = match &variable.value {
            Value::Scalar(text) if text.is_empty() => Some(String::new()),
            Value::Scalar(text) => Some(quote(text)),
            other => other.source(),
        };
        out.extend(source.map(|source| format!("{name}={source}\n")));
    }
    shell.print(&out).await
}

pub async fn shopt(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "opqsu")?;
    if flags.has('s') && flags.has('u') {
        return Err(Unwind::failed("cannot set and unset options at once"));
    }
    let table = if flags.has('o') { &SET[..] } else { &SHOPT[..] };
    let mut names: Vec<_> = flags.operands.iter().map(String::as_str).collect();
    let is_listing = names.is_empty();
    if is_listing {
        names.extend(table.iter().map(|entry| entry.0));
    }
    let (mut out, mut status) = (String::new(), 0);
    for name in names {
        let switch = options::find(table, name).map_err(Unwind::failed)?;
        let is_on = shell.has(switch);
        if (flags.has('s') || flags.has('u')) && !is_listing {
            shell.options.set(switch, flags.has('s'));
            continue;
        }
        status |= u8::from(!is_on && !is_listing);
        out += &match (flags.has('p'), flags.has('o')) {
            _ if flags.has('q') || flags.has(if is_on { 'u' } else { 's' }) => continue,
            (true, true) => format!("set {}o {name}\n", if is_on { '-' } else { '+' }),
            (true, false) => format!("shopt -{} {name}\n", if is_on { 's' } else { 'u' }),
            (false, _) => format!("{name:<15}\t{}\n", if is_on { "on" } else { "off" }),
        };
    }
    shell.print(&out).await.and(Ok(status))
}

pub async fn shift(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let count = arguments
        .first()
        .map_or(Ok(1), |text| number::<usize>(text))?;
    let Some(rest) = shell.arguments.get(count..) else {
        return Ok(1);
    };
    shell.arguments = rest.into();
    Ok(0)
}

pub async fn trap(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "p")?;
    let condition = |text: &String| match &*text.to_ascii_uppercase() {
        "ERR" => Ok("ERR"),
        "RETURN" => Ok("RETURN"),
        "DEBUG" => Err(Unwind::failed("DEBUG: not supported")),
        _ => signal_number(text).map(|number| SIGNALS[usize::from(number)]),
    };
    let (action, names) = match flags.operands {
        names if names.is_empty() || flags.has('p') => {
            let wanted = names.iter().map(condition).collect::<Exec<Vec<_>>>()?;
            let mut out = String::new();
            for (name, action) in shell
                .traps
                .iter()
                .filter(|(name, _)| names.is_empty() || wanted.contains(name))
            {
                let prefix = if SIGNALS[1..].contains(name) {
                    "SIG"
                } else {
                    ""
                };
                out += &format!("trap -- {} {prefix}{name}\n", single_quote(action));
            }
            return shell.print(&out).await;
        }
        [action, names @ ..] if !names.is_empty() => {
            (Some(action).filter(|action| *action != "-"), names)
        }
        names => (None, names),
    };
    for name in names {
        match action {
            Some(action) => shell.traps.insert(condition(name)?, action.clone()),
            None => shell.traps.remove(condition(name)?),
        };
    }
    Ok(0)
}
