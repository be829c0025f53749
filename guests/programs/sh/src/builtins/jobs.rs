//! `wait`, `kill`, `jobs` and `disown`.

use std::rc::Rc;

use super::flags::Flags;
use crate::exec::jobs::{Job, all};
use crate::exec::processes;
use crate::exec::traps::{PENDING, SIGNALS, TERM, signal_number};
use crate::runtime;
use crate::state::{Exec, Shell, Unwind};

fn current() -> impl DoubleEndedIterator<Item = Rc<Job>> {
    all().into_iter().filter(|job| !job.is_forgotten.get())
}

fn find(id: &str) -> Option<Rc<Job>> {
    match id.strip_prefix('%') {
        Some("" | "%" | "+") => current().next_back(),
        Some("-") => current().nth_back(1),
        Some(number) => current().rfind(|job| number.parse() == Ok(job.number)),
        None => all().into_iter().rfind(|job| id.parse() == Ok(job.pid)),
    }
}

pub async fn wait(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "fnp:")?;
    let is_own = |job: &Rc<Job>| job.parent == shell.subshell_pid;
    let mut jobs: Vec<_> = current()
        .filter(|job| flags.operands.is_empty() && is_own(job))
        .collect();
    for id in flags.operands {
        jobs.push(
            find(id)
                .filter(is_own)
                .ok_or_else(|| Unwind::Failed(127, format!("{id} is not a child of this shell")))?,
        );
    }
    let Some(last) = jobs.last() else {
        return Ok(if flags.has('n') { 127 } else { 0 });
    };
    let ended = runtime::until(|| match PENDING.get().filter(|_| shell.subshells == 0) {
        Some(signal) => Some(Err(signal)),
        None if flags.has('n') => jobs.iter().find(|job| !job.is_running()).map(Ok),
        None => jobs.iter().all(|job| !job.is_running()).then_some(Ok(last)),
    });
    let ended = match ended.await {
        Ok(job) => job,
        Err(signal) => return Ok(128 + signal),
    };
    for job in jobs
        .iter()
        .filter(|job| !flags.has('n') || job.pid == ended.pid)
    {
        job.is_forgotten.set(true);
    }
    if let Some(name) = flags.value('p') {
        shell.store(name, &ended.pid.to_string())?;
    }
    Ok(ended
        .status
        .get()
        .filter(|_| flags.has('n') || !flags.operands.is_empty())
        .unwrap_or(0))
}

/// Refuses a signal that would pause or resume a process, or that it would ignore.
pub fn ending_signal(signal: u8) -> Exec<u8> {
    match SIGNALS[usize::from(signal)] {
        name @ ("CHLD" | "CONT" | "STOP" | "TSTP" | "TTIN" | "TTOU" | "URG" | "WINCH") => Err(
            Unwind::failed(format!("{name}: not supported: a job can only be ended")),
        ),
        _ => Ok(signal),
    }
}

/// False if there is no such process.
pub async fn send(shell: &mut Shell, pid: u32, signal: u8) -> Exec<bool> {
    let job = all()
        .into_iter()
        .rfind(|job| job.pid == pid && job.is_running());
    let process = processes::all().into_iter().find(|it| it.pid == pid);
    match (job, process) {
        (None, None) if pid != shell.subshell_pid => return Ok(false),
        _ if signal == 0 => {}
        _ if pid == shell.subshell_pid => shell.receive(signal).await?,
        (Some(job), _) => job.kill(signal),
        (_, Some(process)) if pid != shell.pid => process.kill(signal),
        _ => {
            PENDING.set(Some(signal));
            runtime::wake_all();
        }
    }
    Ok(true)
}

/// `kill -l` gives the name for a number or an exit code, and the number for a name.
fn translate(signal: &str) -> Exec<String> {
    Ok(match signal.parse::<u8>() {
        Ok(status) => {
            let number = signal_number(&(status % 128).to_string())?;
            format!("{}\n", SIGNALS[usize::from(number)])
        }
        Err(_) => format!("{}\n", signal_number(signal)?),
    })
}

pub async fn kill(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let (signal, ids) = match arguments {
        [option] if option == "-l" || option == "-L" => {
            let numbered = SIGNALS.iter().enumerate().skip(1);
            let lines = numbered.map(|(number, name)| format!("{number:2}) SIG{name}\n"));
            return shell.print(&lines.collect::<String>()).await;
        }
        [option, signals @ ..] if option == "-l" || option == "-L" => {
            let lines = signals.iter().map(|signal| translate(signal));
            return shell.print(&lines.collect::<Exec<String>>()?).await;
        }
        [option, name, ids @ ..] if option == "-s" || option == "-n" => (signal_number(name)?, ids),
        [option, ids @ ..] if option.starts_with('-') && option != "--" => {
            (signal_number(&option[1..])?, ids)
        }
        ids => (TERM, ids),
    };
    if ids.is_empty() {
        return Err(Unwind::usage(
            "usage: kill [-s sigspec | -sigspec] pid | jobspec ...",
        ));
    }
    let signal = ending_signal(signal)?;
    // Let a job that is about to end do so, so that a `kill -0` loop sees it end.
    runtime::yield_now().await;
    let mut result = Ok(0);
    for id in ids.iter().filter(|id| *id != "--") {
        // A job is its own process group.
        let id = id.trim_start_matches('-');
        let is_sent = match id.parse().ok().or_else(|| Some(find(id)?.pid)) {
            Some(pid) => send(shell, pid, signal).await?,
            None => false,
        };
        if !is_sent {
            result = Err(Unwind::failed(format!("({id}) - No such process")));
        }
    }
    // Lets the jobs end before the script goes on.
    runtime::yield_now().await;
    result
}

fn find_all(ids: &[String]) -> Exec<Vec<Rc<Job>>> {
    let job = |id: &String| find(id).ok_or_else(|| Unwind::failed(format!("{id}: no such job")));
    ids.iter().map(job).collect()
}

pub async fn list(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "lpr")?;
    runtime::yield_now().await;
    let running: Vec<_> = current().filter(|job| job.is_running()).collect();
    let (chosen, mut out) = (find_all(flags.operands)?, String::new());
    for (index, job) in running.iter().enumerate() {
        if !chosen.is_empty() && chosen.iter().all(|other| other.pid != job.pid) {
            continue;
        }
        let mark = ["+", "-"].get(running.len() - 1 - index).unwrap_or(&" ");
        let pid = if flags.has('l') {
            job.pid.to_string()
        } else {
            String::new()
        };
        out += &match flags.has('p') {
            true => format!("{}\n", job.pid),
            false => format!(
                "[{}]{mark} {pid} Running                 {} &\n",
                job.number,
                job.text.replace('\n', " ")
            ),
        };
    }
    shell.print(&out).await
}

pub async fn disown(_: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "ah")?;
    let jobs: Vec<_> = match flags.operands {
        [] if flags.has('a') => current().collect(),
        [] => current().next_back().into_iter().collect(),
        ids => find_all(ids)?,
    };
    jobs.iter()
        .for_each(|job| job.is_forgotten.set(!flags.has('h')));
    Ok(0)
}
