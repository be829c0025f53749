//! The commands that run inside the shell.

mod alias;
mod control;
pub mod declare;
mod directory;
mod files;
mod flags;
mod getopts;
mod jobs;
mod lookup;
mod printf;
mod ps;
mod read;
mod set;
mod umask;
mod wrappers;

use crate::runtime::Boxed;
use crate::state::{Exec, Shell, Unwind};

/// Takes its own name and its arguments.
pub type Builtin = for<'a> fn(&'a mut Shell, &'a str, &'a [String]) -> Boxed<'a, Exec>;

macro_rules! table {
    ($name:expr; $($names:pat => $function:path,)*) => {
        match $name {
            $($names => Some(|shell, name, arguments| Box::pin($function(shell, name, arguments))),)*
            _ => None,
        }
    };
}

/// The builtins that bash has too.
pub fn find(name: &str) -> Option<Builtin> {
    table! { name;
        ":" | "true" | "false" => control::constant,
        "." | "source" => control::source,
        "[" | "test" => control::test,
        "alias" => alias::alias,
        "break" | "continue" => control::leave_loop,
        "builtin" | "command" => lookup::command,
        "caller" => control::caller,
        "cd" => directory::cd,
        "compgen" => lookup::compgen,
        "declare" | "export" | "local" | "readonly" | "typeset" => declare::run_with_words,
        "dirs" | "popd" | "pushd" => directory::stack,
        "disown" => jobs::disown,
        "echo" => printf::echo,
        "eval" => control::eval,
        "exec" => control::exec,
        "exit" | "return" => control::leave,
        "getopts" => getopts::run,
        "hash" => lookup::hash,
        "jobs" => jobs::list,
        "kill" => jobs::kill,
        "let" => control::evaluate,
        "mapfile" | "readarray" => read::mapfile,
        "printf" => printf::printf,
        "pwd" => directory::pwd,
        "read" => read::read,
        "set" => set::set,
        "shift" => set::shift,
        "shopt" => set::shopt,
        "trap" => set::trap,
        "type" => lookup::describe,
        "umask" => umask::umask,
        "unalias" => alias::unalias,
        "unset" => declare::unset,
        "wait" => jobs::wait,
        "bg" | "bind" | "complete" | "enable" | "fc" | "fg" | "history" | "times" | "ulimit" => control::unsupported,
    }
}

/// The builtins that are separate programs on other systems. They are built in because they run
/// other commands or are run very often. `sh.aliases` offers them to other guests.
pub fn find_utility(name: &str) -> Option<Builtin> {
    if matches!(
        name,
        "[" | "echo" | "false" | "printf" | "pwd" | "test" | "true"
    ) {
        return find(name);
    }
    table! { name;
        "cat" => files::cat,
        "env" => wrappers::env,
        "head" => files::head,
        "nice" => wrappers::nice,
        "nohup" => wrappers::nohup,
        "stdbuf" => wrappers::stdbuf,
        "pgrep" | "pkill" => ps::search,
        "ps" => ps::ps,
        "sleep" => wrappers::sleep,
        "timeout" => wrappers::timeout,
        "which" => lookup::which,
    }
}

/// Prefixes a builtin's error message with its name. Commands that the builtin runs have already
/// reported their own errors.
pub fn named(name: &str, result: Exec) -> Exec {
    match result {
        Err(Unwind::Failed(status, message)) => {
            Err(Unwind::Failed(status, format!("{name}: {message}")))
        }
        Err(Unwind::Error(message)) => Err(Unwind::failed(format!("{name}: {message}"))),
        other => other,
    }
}
