//! The probe's commands. A script's result is the non-empty results of its statements, one a line.
//!
//! It launches itself as the programs `probe` (the agent) and `probe-process`.

use std::error::Error;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::time::Duration;
use std::{env, fs, thread};

use cohab_guest::{Agent, Answer, Child, Command, PipeReader, PipeWriter, Reply, context, pipe};

use crate::script;

#[derive(Default)]
pub struct Probe {
    pub sender: Option<String>,
    count: u64,
    agents: Vec<Agent>,
    children: Vec<Child>,
    replies: Vec<Reply>,
    pipes: Vec<(PipeReader, PipeWriter)>,
    hoard: Vec<Vec<u8>>,
}

impl Probe {
    pub fn run(&mut self, script: &str) -> Answer {
        let mut results = Vec::new();
        for words in script::parse(script) {
            results.push(self.statement(&words)?);
        }
        results.retain(|result| !result.is_empty());
        Ok(results.join("\n"))
    }

    fn statement(&mut self, words: &[&str]) -> Answer {
        Ok(match *words {
            ["echo", ref rest @ ..] => rest.join(" "),
            ["bytes", count] => "x".repeat(count.parse()?),
            ["fail", ref rest @ ..] => return Err(rest.join(" ").into()),
            ["catch", script] => self.run(script).unwrap_or_else(describe),
            ["repeat", times, script] => {
                let runs = (0..times.parse()?).map(|_: u64| self.run(script));
                runs.reduce(Result::and).unwrap_or(Ok(String::new()))?
            }
            ["count"] => {
                self.count += 1;
                self.count.to_string()
            }
            ["env", key] => env::var(key).unwrap_or("unset".into()),
            ["envs"] => joined(env::vars().map(|(key, value)| format!("{key}={value}"))),
            ["argv0"] => env::args().next().unwrap_or_default(),
            ["cwd"] => env::current_dir()?.display().to_string(),
            ["name"] => context::guest_name(),
            ["sender"] => self.sender.clone().unwrap_or("owner".into()),
            ["agents"] => joined(context::agents()),
            ["programs"] => joined(context::programs()),
            ["read", path] => fs::read_to_string(path)?,
            ["stdin"] => io::read_to_string(io::stdin())?,
            ["agent", ref options @ .., script] => {
                command("probe", options)?.agent()?.ask(script)?
            }
            ["process", ref options @ .., script] => {
                let output = command("probe-process", options)?.arg(script).output()?;
                let text = String::from_utf8([output.stdout, output.stderr].concat())?;
                if output.code == 0 {
                    text
                } else {
                    format!("{text}[{}]", output.code)
                }
            }
            ["status", ref options @ .., script] => command("probe-process", options)?
                .arg(script)
                .status()?
                .to_string(),
            ["pipeline", producer, consumer] => pipeline(producer, consumer)?,
            ["ask", name, script] => Agent::find(name)?.ask(script)?,
            ["wait-children"] => joined(collect(self.children.drain(..).map(|c| c.wait()))?),
            ["wait-replies"] => joined(collect(self.replies.drain(..).map(|r| r.wait()))?),
            _ => self.effect(words).map(|()| String::new())?,
        })
    }

    fn effect(&mut self, words: &[&str]) -> Result<(), Box<dyn Error>> {
        match *words {
            ["exit", code] => cohab_guest::program::exit(code.parse()?),
            ["trap"] => std::process::abort(),
            ["spin"] => drop(compute(u64::MAX)),
            ["compute", rounds] => drop(compute(rounds.parse()?)),
            ["recurse"] => drop(recurse(0)),
            ["sleep", ms] => thread::sleep(Duration::from_millis(ms.parse()?)),
            ["alloc", mib] => self
                .hoard
                .push(black_box(vec![1; mib.parse::<usize>()? << 20])),
            ["try-alloc", mib] => {
                black_box(Vec::<u8>::new()).try_reserve(mib.parse::<usize>()? << 20)?
            }
            ["write", path, ref text @ ..] => fs::write(path, text.join(" "))?,
            ["claim", path] => drop(fs::File::create_new(path)?),
            ["remove", path] => fs::remove_file(path)?,
            ["await", path] => until(|| fs::exists(path))?,
            ["meet", dir, party] => {
                let party: usize = party.parse()?;
                fs::create_dir_all(dir)?;
                fs::write(format!("{dir}/{}", context::guest_name()), "")?;
                until(|| Ok(fs::read_dir(dir)?.count() >= party))?;
            }
            ["print", ref text @ ..] => println!("{}", text.join(" ")),
            ["eprint", ref text @ ..] => eprintln!("{}", text.join(" ")),
            ["flood", lines] => {
                let mut stdout = io::BufWriter::new(io::stdout());
                (1..=lines.parse()?).try_for_each(|line: u64| writeln!(stdout, "{line}"))?;
                stdout.flush()?;
            }
            ["cat"] => drop(io::copy(&mut io::stdin(), &mut io::stdout())?),
            ["emit", kind, data] => context::emit(kind, data),
            ["emit-result", kind, script] => context::emit(kind, &self.run(script)?),
            ["pipe"] => self.pipes.push(pipe()?),
            ["block-on-pipe"] => {
                let (mut reader, _writer) = pipe()?;
                reader.read_exact(&mut [0])?;
            }
            ["spawn", ref options @ .., script] => {
                self.children
                    .push(command("probe-process", options)?.arg(script).spawn()?);
            }
            ["kill-children"] => self.children.iter().for_each(Child::kill),
            ["hire", ref options @ .., script] => {
                let agent = command("probe", options)?.agent()?;
                self.replies.push(agent.send(script)?);
                self.agents.push(agent);
            }
            ["send", name, script] => self.replies.push(Agent::find(name)?.send(script)?),
            ["drop-agents"] => self.agents.clear(),
            ["drop-children"] => self.children.clear(),
            ["drop-replies"] => self.replies.clear(),
            _ => return Err(format!("the probe has no command {words:?}").into()),
        }
        Ok(())
    }
}

/// Options are `KEY=VALUE` for a variable, `clear`, or `cwd:`, `timeout:`, `name:` or `program:`.
fn command(program: &str, options: &[&str]) -> Result<Command, Box<dyn Error>> {
    let chosen = options
        .iter()
        .find_map(|option| option.strip_prefix("program:"));
    let mut command = Command::new(chosen.unwrap_or(program));
    for option in options {
        command = match (option.split_once(':'), option.split_once('=')) {
            (Some(("program", _)), _) => command,
            (Some(("cwd", dir)), _) => command.current_dir(dir),
            (Some(("name", name)), _) => command.name(name),
            (Some(("timeout", ms)), _) => command.timeout(Duration::from_millis(ms.parse()?)),
            (_, Some((key, value))) => command.env(key, value),
            _ if *option == "clear" => command.env_clear(),
            _ => return Err(format!("the probe has no option {option}").into()),
        };
    }
    Ok(command)
}

/// The consumer's output, then the producer's exit code.
fn pipeline(producer: &str, consumer: &str) -> Answer {
    let (source, sink) = pipe()?;
    let producer = Command::new("probe-process")
        .arg(producer)
        .stdout(sink)
        .spawn()?;
    let output = Command::new("probe-process")
        .arg(consumer)
        .stdin(source)
        .output()?;
    Ok(format!(
        "{}[{}]",
        String::from_utf8(output.stdout)?,
        producer.wait()?
    ))
}

fn describe(error: Box<dyn Error>) -> String {
    match error.downcast_ref::<cohab_guest::Error>() {
        Some(ours) => format!("{:?}: {ours}", ours.kind()),
        None => error.to_string(),
    }
}

fn until(mut holds: impl FnMut() -> io::Result<bool>) -> io::Result<()> {
    while !holds()? {
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn collect<T, E>(results: impl Iterator<Item = Result<T, E>>) -> Result<Vec<T>, E> {
    results.collect()
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

fn compute(rounds: u64) -> u64 {
    (0..rounds).fold(1, |state: u64, round| {
        black_box(state.wrapping_mul(31) ^ round)
    })
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) {
        black_box(recurse(depth + 1)) + 1
    } else {
        depth
    }
}
