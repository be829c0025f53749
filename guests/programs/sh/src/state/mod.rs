//! A shell's state. A subshell is a copy of it.

mod clock;
pub mod options;
mod special;
pub mod variables;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use brush_parser::ast;

use crate::io::{Directory, Fds, Output, Whereabouts, describe, descriptor_at};
use crate::text::{Charset, encode};
use clock::Clock;
use options::{Options, Switch};
use variables::{Value, Variables};

pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Why a command did not simply end with a status.
pub enum Unwind {
    Exit(u8),
    Return(u8),
    Break(usize),
    Continue(usize),
    /// The command fails with this status and message, and the script goes on.
    Failed(u8, String),
    /// A bad expansion or assignment. Once reported it is `Abort`.
    Error(String),
    /// Skips the rest of the top-level command.
    Abort,
    /// An error that ends the shell.
    Fatal(String),
}

pub type Exec<T = u8> = Result<T, Unwind>;

impl Unwind {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Failed(1, message.into())
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::Failed(2, message.into())
    }

    pub fn file(path: &str, error: &io::Error) -> Self {
        Self::failed(format!("{path}: {}", describe(error)))
    }
}

impl From<io::Error> for Unwind {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::Exit(141),
            _ => Self::failed(describe(&error)),
        }
    }
}

/// Text that is being run, and the file that it came from.
#[derive(Default)]
pub struct Script {
    pub path: Option<String>,
    pub text: String,
}

pub struct Function {
    pub definition: ast::FunctionDefinition,
    pub script: Rc<Script>,
}

/// A call of a function or of `source`.
pub struct Frame {
    pub name: String,
    pub caller: Rc<Script>,
    pub line: usize,
}

#[derive(Clone, Default)]
pub struct Shell {
    pub variables: Variables,
    pub functions: Rc<BTreeMap<String, Rc<Function>>>,
    pub exported_functions: Vec<String>,
    pub aliases: crate::syntax::Aliases,
    pub options: Options,
    pub fds: Fds,
    pub cwd: String,
    pub directory: Directory,
    /// How many programs had ended when `cwd` was last checked.
    pub cwd_checked_at: u64,
    /// Stands in for `PATH` during `command -p`.
    pub search_path: Option<&'static str>,
    pub directory_stack: Vec<String>,
    pub traps: BTreeMap<&'static str, String>,
    /// The host keeps one umask for the whole guest, so it is set from this before each use.
    pub umask: u32,

    /// `$0`
    pub name: String,
    pub arguments: Rc<[String]>,
    /// `c` for `-c`, `s` for stdin, `i` for a terminal, or nothing for a file.
    pub mode: &'static str,
    pub status: u8,
    pub pipe_status: Vec<u8>,
    /// The status of the last command substitution in the current command.
    pub substitution_status: Option<u8>,
    pub last_argument: String,
    /// `$$`
    pub pid: u32,
    /// `$BASHPID`, which differs in each subshell.
    pub subshell_pid: u32,
    pub parent_pid: u32,
    pub last_job: Option<u32>,
    /// How far `getopts` is into the word at `OPTIND`.
    pub option_offset: usize,
    pub clock: Clock,

    pub script: Rc<Script>,
    pub line: usize,
    /// `$BASH_COMMAND`, kept only while a trap could ask for it.
    pub command: String,
    pub frames: Vec<Rc<Frame>>,
    pub subshells: usize,
    pub loops: usize,
    /// Counts every kind of call, to bound recursion.
    pub depth: usize,
    pub arithmetic_depth: usize,
    /// Set inside a condition, where a failure is no error.
    pub is_tested: bool,
    pub is_in_trap: bool,
    pub substitutions: Vec<Substitution>,
}

/// What stands for a process substitution while its command runs.
#[derive(Clone)]
pub enum Substitution {
    Descriptor(i32),
    Output(Rc<Temporary>),
    /// For `>(…)`, with the commands that read the file afterwards.
    Input(Rc<Temporary>, String),
}

/// A file that is removed when this is dropped.
pub struct Temporary {
    pub path: String,
}

impl Temporary {
    pub fn create() -> Exec<(Self, Output)> {
        let path = format!("/tmp/.sh-{:016x}", wasip2::random::random::get_random_u64());
        let output = Output::create(&path, false).map_err(|error| Unwind::file(&path, &error))?;
        Ok((Self { path }, output))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        // The command may have removed it.
        _ = std::fs::remove_file(&self.path);
    }
}

impl Shell {
    pub fn has(&self, switch: Switch) -> bool {
        self.options.has(switch)
    }

    /// The aliases, if they are to be expanded.
    pub fn active_aliases(&self) -> Option<&crate::syntax::Aliases> {
        (self.has(Switch::ExpandAliases) || self.mode == "i").then_some(&self.aliases)
    }

    pub fn subshell(&self) -> Self {
        let mut copy = self.clone();
        copy.traps
            .retain(|&signal, _| signal == "ERR" && self.has(Switch::ErrTrace));
        copy.subshell_pid = next_pid(self.pid);
        copy.parent_pid = self.subshell_pid;
        copy.subshells += 1;
        copy.loops = 0;
        copy
    }

    /// Updates `cwd` if the directory was renamed. As in bash, `PWD` stays as it was.
    pub fn follow_directory(&mut self) {
        if let Whereabouts::Moved(path) = self.directory.whereabouts(&self.cwd) {
            self.cwd = path;
        }
    }

    /// The absolute form of a path. An empty one stays empty, and so names nothing.
    pub fn path(&self, path: &str) -> String {
        if path.is_empty() || path.starts_with('/') {
            return path.into();
        }
        format!("{}/{path}", self.cwd.trim_end_matches('/'))
    }

    pub fn metadata(&self, path: &str) -> io::Result<std::fs::Metadata> {
        let is_closed = descriptor_at(path).is_some_and(|number| self.fds.get(number).is_none());
        if path.is_empty() || is_closed {
            return Err(io::Error::from_raw_os_error(libc::ENOENT));
        }
        std::fs::metadata(self.path(path))
    }

    /// The absolute path with `.` and `..` taken out.
    pub fn clean_path(&self, path: &str) -> String {
        let path = self.path(path);
        let mut parts = Vec::new();
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." => _ = parts.pop(),
                name => parts.push(name),
            }
        }
        format!("/{}", parts.join("/"))
    }

    pub fn ifs(&self) -> &str {
        self.variables.text("IFS").unwrap_or(" \t\n")
    }

    pub fn charset(&self) -> Charset {
        let mut locales = ["LC_ALL", "LC_CTYPE", "LANG"]
            .iter()
            .filter_map(|name| self.variables.text(name));
        match locales.find(|locale| !locale.is_empty()) {
            Some("C" | "POSIX") => Charset::Bytes,
            _ => Charset::Utf8,
        }
    }

    /// The variables that a launched program gets.
    pub fn environment(&self) -> BTreeMap<String, String> {
        let mut environment = BTreeMap::new();
        for (name, variable) in self.variables.visible() {
            if let (true, Value::Scalar(text)) = (variable.has('x'), &variable.value) {
                environment.insert(name.into(), text.clone());
            }
        }
        for name in &self.exported_functions {
            if let Some(function) = self.functions.get(name) {
                environment.insert(
                    format!("BASH_FUNC_{name}%%"),
                    format!("() {}", function.body_text()),
                );
            }
        }
        environment
    }

    pub async fn print(&self, text: &str) -> Exec {
        self.fds.output(1)?.write(&encode(text)).await?;
        Ok(0)
    }

    /// A failure to write to stderr has nowhere to be reported.
    pub async fn print_error(&self, text: &str) {
        if let Ok(stderr) = self.fds.output(2) {
            _ = stderr.write(&encode(text)).await;
        }
    }

    pub async fn complain(&self, message: &str) {
        let name = self.script.path.as_ref().unwrap_or(&self.name);
        let line = match self.line {
            0 => return self.print_error(&format!("{message}\n")).await,
            line => line,
        };
        self.print_error(&format!("{name}: line {line}: {message}\n"))
            .await;
    }
}

impl Function {
    /// The body as it was written, which keeps here-documents intact.
    pub fn body_text(&self) -> String {
        let written = match &self.definition.body {
            ast::FunctionBody(ast::CompoundCommand::BraceGroup(group), None) => self
                .script
                .text
                .get(group.loc.start.index..group.loc.end.index),
            _ => None,
        };
        written.map_or_else(|| self.definition.body.to_string(), String::from)
    }
}

pub fn next_pid(shell_pid: u32) -> u32 {
    thread_local!(static USED: Cell<u32> = const { Cell::new(0) });
    USED.set(USED.get().wrapping_add(1));
    shell_pid.wrapping_add(USED.get())
}
