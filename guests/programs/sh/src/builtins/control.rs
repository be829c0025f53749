//! Builtins for control flow.

use super::flags::{Flags, number};
use crate::exec::Then;
use crate::state::{Exec, Shell, Unwind};

pub async fn constant(_: &mut Shell, name: &str, _: &[String]) -> Exec {
    Ok((name == "false").into())
}

pub async fn unsupported(_: &mut Shell, _: &str, _: &[String]) -> Exec {
    Err(Unwind::usage("not supported"))
}

pub async fn test(shell: &mut Shell, name: &str, mut arguments: &[String]) -> Exec {
    if name == "[" && arguments.split_off_last().is_none_or(|last| last != "]") {
        return Err(Unwind::usage("missing `]'"));
    }
    Ok((!shell.test(arguments)?).into())
}

pub async fn evaluate(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let mut value = 0;
    for expression in arguments {
        value = shell.evaluate(expression)?;
    }
    Ok((value == 0).into())
}

pub async fn eval(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    shell
        .eval(Flags::parse(arguments, "")?.operands.join(" "), Then::GoOn)
        .await
}

pub async fn source(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let [name, arguments @ ..] = Flags::parse(arguments, "")?.operands else {
        return Err(Unwind::usage("filename argument required"));
    };
    let directories = shell
        .variables
        .text("PATH")
        .filter(|_| !name.contains('/'))
        .unwrap_or_default();
    let mut paths = directories
        .split_terminator(':')
        .map(|directory| format!("{directory}/{name}"));
    let path = paths.find(|path| {
        shell
            .metadata(path)
            .is_ok_and(|metadata| metadata.is_file())
    });
    let script = shell.read_script(path.as_ref().unwrap_or(name)).await?;
    if arguments.is_empty() {
        return shell.source(script).await;
    }
    let outer = std::mem::replace(&mut shell.arguments, arguments.into());
    let result = shell.source(script).await;
    shell.arguments = outer;
    result
}

pub async fn exec(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let [name, arguments @ ..] = Flags::parse(arguments, "")?.operands else {
        return Ok(0);
    };
    shell.traps.clear();
    let result = shell.run_process(name, arguments, Then::End).await;
    Err(Unwind::Exit(shell.report(result).await?))
}

pub async fn caller(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let depth = arguments.first().map(|text| number(text)).transpose()?;
    let mut frames = shell.frames.iter().rev().skip(depth.unwrap_or(0));
    let Some(frame) = frames.next() else {
        return Ok(1);
    };
    let (line, path) = (frame.line, frame.caller.path.as_deref());
    let main = shell.mode.is_empty().then_some("main");
    let out = match (depth, frames.next().map(|outer| &*outer.name).or(main)) {
        (None, _) => format!("{line} {}\n", path.unwrap_or("NULL")),
        (_, Some(name)) => format!("{line} {name} {}\n", path.unwrap_or("environment")),
        (_, None) => return Ok(1),
    };
    shell.print(&out).await
}

/// `exit` and `return`
pub async fn leave(shell: &mut Shell, name: &str, arguments: &[String]) -> Exec {
    let status = match arguments.first().map(|text| (text, number::<i64>(text))) {
        None => shell.status,
        Some((_, Ok(status))) => status as u8,
        Some((text, Err(_))) => {
            shell
                .complain(&format!("{name}: {text}: numeric argument required"))
                .await;
            2
        }
    };
    match name {
        "exit" => Err(Unwind::Exit(status)),
        _ if shell.frames.is_empty() => Err(Unwind::usage(
            "can only `return' from a function or sourced script",
        )),
        _ => Err(Unwind::Return(status)),
    }
}

/// `break` and `continue`
pub async fn leave_loop(shell: &mut Shell, name: &str, arguments: &[String]) -> Exec {
    let levels = arguments
        .first()
        .map_or(Ok(1), |text| number::<usize>(text))?;
    match levels.min(shell.loops) {
        0 if levels == 0 => Err(Unwind::failed("0: loop count out of range")),
        0 => Err(Unwind::Failed(
            0,
            "only meaningful in a `for', `while', or `until' loop".into(),
        )),
        levels if name == "break" => Err(Unwind::Break(levels)),
        levels => Err(Unwind::Continue(levels)),
    }
}
