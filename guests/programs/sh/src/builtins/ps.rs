//! `ps`, `pgrep` and `pkill`, over the shell's own table of processes.

use std::rc::Rc;
use std::time::SystemTime;

use super::flags::{Flags, number};
use super::jobs::{ending_signal, send};
use crate::exec::processes::{self, Process};
use crate::exec::regex;
use crate::exec::traps::{TERM, signal_number};
use crate::runtime;
use crate::state::{Exec, Shell, Unwind};

const DEFAULT_FORMAT: &str = "pid,tty,time,comm=CMD";
const FULL_FORMAT: &str = "user=UID,pid,ppid,c,stime,tty,time,cmd";
const BSD_FORMAT: &str = "pid,tty,stat,time,args";
const USER_FORMAT: &str = "user,pid,%cpu,%mem,vsz,rss,tty,stat,start,time,args";

#[derive(Clone, Copy, PartialEq)]
enum Align {
    Left,
    Right,
}

struct Column<'a> {
    heading: &'a str,
    align: Align,
    value: fn(&Process) -> String,
}

/// `source` is a field's name, with an optional `=HEADING` that replaces the default heading.
fn column(source: &str) -> Exec<Column<'_>> {
    use Align::{Left, Right};
    let (name, chosen) = match source.split_once('=') {
        Some((name, heading)) => (name, Some(heading)),
        None => (source, None),
    };
    // WASI measures neither processor time nor memory.
    let unknown = |_: &Process| "-".to_owned();
    let (heading, align, value): (_, _, fn(&Process) -> String) = match name {
        "pid" => ("PID", Right, |it| it.pid.to_string()),
        "ppid" => ("PPID", Right, |it| it.parent.to_string()),
        "user" => ("USER", Left, |_| "root".into()),
        "uid" => ("UID", Right, |_| "0".into()),
        "tty" => ("TTY", Left, |_| "?".into()),
        "stat" | "state" => ("STAT", Left, |_| "R".into()),
        "comm" => ("COMMAND", Left, |it| it.name().into()),
        "args" | "command" => ("COMMAND", Left, command_line),
        "cmd" => ("CMD", Left, command_line),
        "start" => ("START", Left, start_time),
        "stime" => ("STIME", Left, start_time),
        "etimes" => ("ELAPSED", Right, |it| age(it).to_string()),
        "etime" => ("ELAPSED", Right, elapsed_time),
        "c" => ("C", Right, unknown),
        "%cpu" | "pcpu" => ("%CPU", Right, unknown),
        "%mem" | "pmem" => ("%MEM", Right, unknown),
        "vsz" => ("VSZ", Right, unknown),
        "rss" => ("RSS", Right, unknown),
        "time" => ("TIME", Right, unknown),
        _ => {
            let message = format!("{name}: unknown or unsupported field");
            return Err(Unwind::failed(message));
        }
    };
    Ok(Column {
        heading: chosen.unwrap_or(heading),
        align,
        value,
    })
}

fn command_line(process: &Process) -> String {
    process.command.join(" ").replace('\n', " ")
}

fn age(process: &Process) -> u64 {
    process.started.elapsed().unwrap_or_default().as_secs()
}

fn elapsed_time(process: &Process) -> String {
    let age = age(process);
    let rest = format!("{:02}:{:02}", age / 60 % 60, age % 60);
    match (age / 86400, age / 3600 % 24) {
        (0, 0) => rest,
        (0, hours) => format!("{hours:02}:{rest}"),
        (days, hours) => format!("{days}-{hours:02}:{rest}"),
    }
}

/// In UTC.
fn start_time(process: &Process) -> String {
    let since = process.started.duration_since(SystemTime::UNIX_EPOCH);
    let minutes = since.unwrap_or_default().as_secs() / 60;
    format!("{:02}:{:02}", minutes / 60 % 24, minutes % 60)
}

/// The table, once jobs that were just started have had a turn to launch their programs.
async fn table() -> Vec<Rc<Process>> {
    runtime::yield_now().await;
    runtime::yield_now().await;
    processes::all()
}

fn items<'a>(lists: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    let all = lists.flat_map(|list| list.split([',', ' ']));
    all.filter(|item| !item.is_empty())
}

fn ids<'a>(lists: impl Iterator<Item = &'a str>) -> Exec<Vec<u32>> {
    items(lists).map(number).collect()
}

pub async fn ps(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    // BSD-style options have no dash, but `ps -aux` is commonly treated as BSD-style too.
    let mut arguments = arguments.to_vec();
    let is_bsd = arguments.first().is_some_and(|first| {
        first.starts_with(|c: char| c.is_ascii_alphabetic()) || first.starts_with("-aux")
    });
    let letters = match is_bsd {
        true => {
            arguments[0] = format!("-{}", arguments[0].trim_start_matches('-'));
            "auxwC:o:p:"
        }
        false => "AaefxwC:o:p:",
    };
    let long = [
        ("format", 'o'),
        ("pid", 'p'),
        ("ppid", '\u{1}'),
        ("no-headers", '\u{2}'),
        ("no-heading", '\u{2}'),
    ];
    let letters = format!("{letters}\u{1}:");
    let flags = Flags::parse_long(&arguments, &letters, &long)?;
    let mut formats: Vec<_> = flags.values('o').collect();
    if formats.is_empty() {
        formats.push(match is_bsd {
            true if flags.has('u') => USER_FORMAT,
            true => BSD_FORMAT,
            false if flags.has('f') => FULL_FORMAT,
            false => DEFAULT_FORMAT,
        });
    }
    let columns = items(formats.into_iter()).map(column);
    let columns = columns.collect::<Exec<Vec<_>>>()?;

    let operands = flags.operands.iter().map(String::as_str);
    let pids = ids(flags.values('p').chain(operands))?;
    let parents = ids(flags.values('\u{1}'))?;
    let names: Vec<_> = items(flags.values('C')).collect();
    let selects = flags.has('p') || flags.has('\u{1}') || flags.has('C') || !pids.is_empty();
    let wants_all = !selects || "Aaex".chars().any(|letter| flags.has(letter));
    let mut shown = table().await;
    shown.retain(|it| {
        wants_all
            || pids.contains(&it.pid)
            || parents.contains(&it.parent)
            || names.contains(&it.name())
    });

    let mut rows = Vec::<Vec<String>>::new();
    if !flags.has('\u{2}') && columns.iter().any(|it| !it.heading.is_empty()) {
        rows.push(columns.iter().map(|it| it.heading.into()).collect());
    }
    for process in &shown {
        rows.push(columns.iter().map(|it| (it.value)(process)).collect());
    }
    shell.print(&lay_out(&columns, &rows)).await?;
    Ok(shown.is_empty().into())
}

fn lay_out(columns: &[Column], rows: &[Vec<String>]) -> String {
    let mut lines = vec![String::new(); rows.len()];
    for (index, column) in columns.iter().enumerate() {
        let length = |row: &Vec<String>| row[index].chars().count();
        let width = rows.iter().map(length).max().unwrap_or(0);
        for (line, row) in lines.iter_mut().zip(rows) {
            let (text, padding) = (&*row[index], " ".repeat(width - length(row)));
            *line += &match column.align {
                Align::Left => [text, &padding, " "].concat(),
                Align::Right => [&padding, text, " "].concat(),
            };
        }
    }
    let ended = |line: &String| format!("{}\n", line.trim_end());
    lines.iter().map(ended).collect()
}

/// `pgrep` and `pkill`
pub async fn search(shell: &mut Shell, name: &str, mut arguments: &[String]) -> Exec {
    let (kills, mut signal) = (name == "pkill", TERM);
    if let [first, rest @ ..] = arguments
        && let Some(Ok(named)) = first.strip_prefix('-').map(signal_number)
        && kills
    {
        (signal, arguments) = (ending_signal(named)?, rest);
    }
    let flags = Flags::parse(arguments, if kills { "cfinoxP:" } else { "acfilnoxP:" })?;
    let parents = ids(flags.values('P'))?;
    let pattern = match flags.operands {
        [pattern] if flags.has('x') => format!("^({pattern})$"),
        [pattern] => pattern.clone(),
        [] if flags.has('P') => "^".into(),
        _ => return Err(Unwind::usage("expected one pattern")),
    };
    let mut found = Vec::new();
    for process in table().await {
        let text = match flags.has('f') {
            true => command_line(&process),
            false => process.name().into(),
        };
        let groups = regex::captures(&pattern, &text, shell.charset(), flags.has('i'))
            .ok_or_else(|| Unwind::usage(format!("{pattern}: invalid regular expression")))?;
        let is_child = !flags.has('P') || parents.contains(&process.parent);
        if !groups.is_empty() && is_child && process.name() != name {
            found.push(process);
        }
    }
    if flags.has('n') {
        found = Vec::from_iter(found.pop());
    } else if flags.has('o') {
        found.truncate(1);
    }
    let line = |it: &Rc<Process>| match flags.has('a') {
        true => format!("{} {}\n", it.pid, command_line(it)),
        false if flags.has('l') => format!("{} {}\n", it.pid, it.name()),
        false => format!("{}\n", it.pid),
    };
    let out = match flags.has('c') {
        true => format!("{}\n", found.len()),
        false => found.iter().filter(|_| !kills).map(line).collect(),
    };
    shell.print(&out).await?;
    // Keep only the ids, because a reference to a process would keep it in the table.
    let pids: Vec<_> = found.into_iter().map(|process| process.pid).collect();
    if kills {
        for &pid in &pids {
            send(shell, pid, signal).await?;
        }
        runtime::yield_now().await;
    }
    Ok(pids.is_empty().into())
}
