//! Commands that run another command, or wait.

use std::time::Duration;

use super::directory;
use super::flags::Flags;
use super::jobs::ending_signal;
use crate::exec::Then;
use crate::exec::traps::{KILL, TERM, signal_number};
use crate::runtime;
use crate::state::variables::Variable;
use crate::state::{Exec, Shell, Unwind};

const TIMED_OUT: u8 = 124;
/// The wrapper itself failed, and not the command.
const MISUSED: u8 = 125;

fn misused(error: Unwind) -> Unwind {
    with_status(MISUSED, error)
}

fn with_status(status: u8, error: Unwind) -> Unwind {
    match error {
        Unwind::Failed(_, message) => Unwind::Failed(status, message),
        other => other,
    }
}

async fn run(mut subshell: Shell, command: &[String]) -> Exec {
    let [name, arguments @ ..] = command else {
        return Err(Unwind::Failed(MISUSED, "missing operand".into()));
    };
    let result = subshell.run_process(name, arguments, Then::End).await;
    Ok(subshell.finish(result).await)
}

/// Undoes `-S`, by which `#!/usr/bin/env -S bash -e` passes several words as one.
fn split_string(arguments: &[String]) -> Exec<Vec<String>> {
    let (text, rest) = match arguments {
        [option, text, rest @ ..] if option == "-S" => (&**text, rest),
        [first, rest @ ..] if first.starts_with("-S") => (&first[2..], rest),
        _ => ("", arguments),
    };
    if let Some(special) = text.chars().find(|&c| "\"'\\$#".contains(c)) {
        let message = format!("-S: `{special}' is not supported in its string");
        return Err(Unwind::Failed(MISUSED, message));
    }
    let words = text.split_whitespace().map(String::from);
    Ok(words.chain(rest.to_vec()).collect())
}

pub async fn env(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let split = split_string(arguments)?;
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
    let has_dash = command.first().is_some_and(|word| word == "-");
    command = &command[has_dash.into()..];
    if flags.has('i') || has_dash {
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
        if flags.has('0') {
            let message = "cannot specify --null (-0) with command";
            return Err(Unwind::Failed(MISUSED, message.into()));
        }
        return run(subshell, command).await;
    }
    let end = if flags.has('0') { '\0' } else { '\n' };
    let lines = subshell
        .environment()
        .into_iter()
        .map(|(name, text)| format!("{name}={text}{end}"));
    shell.print(&lines.collect::<String>()).await
}

/// A sandbox has no priorities, so the niceness is always 0.
pub async fn nice(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    if arguments.is_empty() {
        return shell.print("0\n").await;
    }
    // As in `nice -10`.
    let is_adjustment = |word: &str| {
        word.strip_prefix('-')
            .is_some_and(|it| it.parse::<i64>().is_ok())
    };
    let arguments = &arguments[is_adjustment(&arguments[0]).into()..];
    let flags = Flags::parse_long(arguments, "n:", &[("adjustment", 'n')]).map_err(misused)?;
    flags.number::<i64>('n').map_err(misused)?;
    run(shell.subshell(), flags.operands).await
}

/// A sandbox has no SIGHUP to ignore.
pub async fn nohup(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "").map_err(misused)?;
    run(shell.subshell(), flags.operands).await
}

/// Programs share no C library whose buffers could be adjusted.
pub async fn stdbuf(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let long = [("input", 'i'), ("output", 'o'), ("error", 'e')];
    let flags = Flags::parse_long(arguments, "i:o:e:", &long).map_err(misused)?;
    if flags.last_of("ioe").is_none() {
        let message = "you must specify a buffering mode option";
        return Err(Unwind::Failed(MISUSED, message.into()));
    }
    let mut buffers = "ioe".chars().flat_map(|letter| flags.values(letter));
    if let Some(mode) = buffers.find(|&mode| mode != "L" && !mode.starts_with(char::is_numeric)) {
        return Err(Unwind::Failed(MISUSED, format!("invalid mode '{mode}'")));
    }
    run(shell.subshell(), flags.operands).await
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
        .and_then(ending_signal)
        .map_err(misused)?;
    if signal == 0 {
        return Err(Unwind::Failed(MISUSED, "-s 0: not supported".into()));
    }
    // `-k` is only validated, because the first signal always ends the command.
    flags
        .value('k')
        .map(duration)
        .transpose()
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
    let arguments = Flags::parse(arguments, "")
        .map_err(|error| with_status(1, error))?
        .operands;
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
