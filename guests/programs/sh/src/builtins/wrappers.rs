//! Commands that run another command, or wait.

use std::time::Duration;

use super::directory;
use super::flags::Flags;
use crate::exec::traps::{KILL, TERM, signal_number};
use crate::runtime;
use crate::state::variables::Variable;
use crate::state::{Exec, Shell, Unwind};

const TIMED_OUT: u8 = 124;
/// The wrapper itself failed, and not the command.
const MISUSED: u8 = 125;

fn misused(error: Unwind) -> Unwind {
    match error {
        Unwind::Failed(_, message) => Unwind::Failed(MISUSED, message),
        other => other,
    }
}

async fn run(mut subshell: Shell, command: &[String]) -> Exec {
    let [name, arguments @ ..] = command else {
        return Err(Unwind::Failed(MISUSED, "missing operand".into()));
    };
    let result = subshell.run_external(name, arguments).await;
    Ok(subshell.finish(result).await)
}

pub async fn env(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    // What `#!/usr/bin/env -S bash -e` passes as one word.
    let split: Vec<String> = match arguments {
        [first, rest @ ..] if first.starts_with("-S") => first[2..]
            .split_whitespace()
            .map(String::from)
            .chain(rest.to_vec())
            .collect(),
        _ => arguments.to_vec(),
    };
    let long = [
        ("ignore-environment", 'i'),
        ("null", '0'),
        ("unset", 'u'),
        ("chdir", 'C'),
    ];
    let flags = Flags::parse_long(&split, "i0u:C:", &long).map_err(misused)?;
    let (mut subshell, mut command) = (shell.subshell(), flags.operands);
    if let Some(directory) = flags.value('C') {
        directory::enter(&mut subshell, directory).map_err(misused)?;
    }
    if flags.has('i') {
        subshell.exported_functions.clear();
        for name in subshell.environment().keys() {
            subshell.variables.entry(name).set_attribute('x', false);
        }
    }
    for name in flags.values('u') {
        subshell.variables.entry(name).set_attribute('x', false);
    }
    while let Some((name, text)) = command.first().and_then(|word| word.split_once('=')) {
        *subshell.variables.entry(name) = Variable::exported(text.into());
        command = &command[1..];
    }
    if !command.is_empty() {
        return run(subshell, command).await;
    }
    let end = if flags.has('0') { '\0' } else { '\n' };
    let lines = subshell
        .environment()
        .into_iter()
        .map(|(name, text)| format!("{name}={text}{end}"));
    shell.print(&lines.collect::<String>()).await
}

/// `nice`, `nohup` and `stdbuf`: a sandbox has no priorities, hang-ups or shared C library to adjust.
pub async fn transparent(shell: &mut Shell, name: &str, arguments: &[String]) -> Exec {
    let letters = match name {
        "nice" => "n:",
        "stdbuf" => "i:o:e:",
        _ => "",
    };
    run(
        shell.subshell(),
        Flags::parse(arguments, letters).map_err(misused)?.operands,
    )
    .await
}

pub async fn timeout(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let long = [
        ("signal", 's'),
        ("kill-after", 'k'),
        ("foreground", 'f'),
        ("preserve-status", 'p'),
    ];
    let flags = Flags::parse_long(arguments, "s:k:fp", &long).map_err(misused)?;
    let [limit, command @ ..] = flags.operands else {
        return Err(Unwind::Failed(MISUSED, "missing operand".into()));
    };
    let limit = Some(duration(limit).map_err(misused)?).filter(|limit| !limit.is_zero());
    let signal = flags
        .value('s')
        .map_or(Ok(TERM), signal_number)
        .map_err(misused)?;
    let status = if flags.has('p') || signal == KILL {
        128 + signal
    } else {
        TIMED_OUT
    };
    runtime::timeout(limit, run(shell.subshell(), command))
        .await
        .unwrap_or(Ok(status))
}

pub async fn sleep(_: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    if arguments.is_empty() {
        return Err(Unwind::failed("missing operand"));
    }
    let mut total = Duration::ZERO;
    for argument in arguments {
        total = total.saturating_add(duration(argument)?);
    }
    runtime::sleep(total).await;
    Ok(0)
}

fn duration(text: &str) -> Exec<Duration> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let with_unit = units
        .iter()
        .find_map(|&(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit) = with_unit.unwrap_or((text, 1.0));
    match number.parse::<f64>() {
        Ok(number) if number >= 0.0 => {
            Ok(Duration::try_from_secs_f64(number * unit).unwrap_or(Duration::MAX))
        }
        _ => Err(Unwind::failed(format!("invalid time interval '{text}'"))),
    }
}
