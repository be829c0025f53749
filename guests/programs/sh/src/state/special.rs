//! The variables that the shell sets itself.

use std::rc::Rc;
use std::time::{Instant, SystemTime};

use wasip2::random::random::get_random_u64;

use super::variables::{Value, Variable};
use super::{DEFAULT_PATH, Shell};
use crate::io::{Directory, Fds};
use crate::text::{decode, split_subscript};

const MAX_NAME_REFERENCES: usize = 8;

const DEFAULTS: [(&str, &str); 7] = [
    ("BASH", "/usr/bin/bash"),
    ("BASH_VERSION", "5.2.0(1)-cohab"),
    ("EUID", "0"),
    ("HOSTNAME", "sandbox"),
    ("OSTYPE", "wasi"),
    ("PS4", "+ "),
    ("UID", "0"),
];

impl Shell {
    pub fn new(name: &str) -> Self {
        // Random, because scripts name files after `$$` and many shells share one /tmp.
        let pid = 1000 + (get_random_u64() % 1_000_000_000) as u32;
        let mut shell = Self {
            name: name.into(),
            fds: Fds::inherited(),
            pid,
            subshell_pid: pid,
            umask: cohab_guest::modes::umask(),
            ..Self::default()
        };
        for (name, text) in DEFAULTS {
            shell.variables.set(name, text);
        }
        *shell.variables.entry("HOME") = Variable::exported("/tmp".into());
        *shell.variables.entry("PATH") = Variable::exported(DEFAULT_PATH.into());
        for (name, text) in wasip2::cli::environment::get_environment() {
            *shell.variables.entry(&name) = Variable::exported(decode(text.as_bytes()));
        }
        shell.cwd = shell.clean_path(shell.variables.text("PWD").unwrap_or("/"));
        *shell.variables.entry("PWD") = Variable::exported(shell.cwd.clone());
        shell.directory = Directory::open(&shell.cwd);
        shell.variables.set("IFS", " \t\n");
        shell.variables.set("OPTIND", "1");
        shell
    }

    /// Follows `declare -n` references. The result may have a subscript.
    pub fn dereference<'a>(&'a self, mut name: &'a str) -> &'a str {
        for _ in 0..MAX_NAME_REFERENCES {
            match self
                .variables
                .get(name)
                .filter(|v| v.has('n'))
                .and_then(|v| v.value.first())
            {
                Some(target) => name = target,
                None => break,
            }
        }
        name
    }

    pub fn variable(&self, name: &str) -> Option<Rc<Variable>> {
        let (name, _) = split_subscript(self.dereference(name));
        match self.variables.get(name) {
            Some(variable) => Some(variable.clone()),
            None => self.computed(name).map(|value| Rc::new(value.into())),
        }
    }

    fn computed(&self, name: &str) -> Option<Value> {
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let callers = || self.frames.iter().rev();
        let main = (self.mode.is_empty()).then_some("main");
        Some(Value::Scalar(match name {
            "_" => self.last_argument.clone(),
            "BASHPID" => self.subshell_pid.to_string(),
            "BASH_COMMAND" => self.command.clone(),
            "BASH_SUBSHELL" => self.subshells.to_string(),
            "EPOCHREALTIME" => format!("{}.{:06}", now().as_secs(), now().subsec_micros()),
            "EPOCHSECONDS" => now().as_secs().to_string(),
            "LINENO" => self.line.to_string(),
            "RANDOM" => self.clock.random().to_string(),
            "SECONDS" => self
                .clock
                .seconds_then
                .saturating_add_unsigned(self.clock.started.elapsed().as_secs())
                .to_string(),
            "SRANDOM" => (get_random_u64() as u32).to_string(),
            "PIPESTATUS" => return Some(Value::list(self.pipe_status.iter().map(u8::to_string))),
            "BASH_VERSINFO" => return Some(Value::list(["5", "2", "0"].map(String::from))),
            "BASH_LINENO" => {
                let lines = callers().map(|frame| frame.line).chain(main.map(|_| 0));
                return Some(Value::list(lines.map(|line| line.to_string())));
            }
            "BASH_SOURCE" => {
                let scripts = [&self.script]
                    .into_iter()
                    .chain(callers().map(|frame| &frame.caller));
                return Some(Value::list(
                    scripts.filter_map(|script| script.path.clone()),
                ));
            }
            "FUNCNAME" if !self.frames.is_empty() => {
                let names = callers().map(|frame| &*frame.name).chain(main);
                return Some(Value::list(names.map(String::from)));
            }
            _ => return None,
        }))
    }

    /// Does what an assignment to `name` means. True if there is nothing left to store.
    pub fn intercept_assignment(&mut self, name: &str, text: &str) -> bool {
        match name {
            "RANDOM" => self
                .clock
                .seed
                .set(Some(text.parse::<u32>().unwrap_or(0).into())),
            "SECONDS" => {
                self.clock.started = Instant::now();
                self.clock.seconds_then = text.parse().unwrap_or(0);
            }
            "OPTIND" => {
                self.option_offset = 0;
                return false;
            }
            _ => return name == "_",
        }
        true
    }
}
