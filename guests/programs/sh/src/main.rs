//! `sh` and `bash`: the bash language for a cohab sandbox.

mod builtins;
mod exec;
mod expand;
mod io;
mod runtime;
mod session;
mod startup;
mod state;
mod syntax;
mod text;

use std::rc::Rc;

use exec::Then;
use exec::processes::Process;
use libc_fixes as _;
use startup::StartupFiles;
use state::options::{self, SHOPT, Switch};
use state::{Exec, Script, Shell, Unwind};

fn main() {
    let decode = |word: &String| text::decode(word.as_bytes());
    let mut arguments: Vec<_> = wasip2::cli::environment::get_arguments()
        .iter()
        .map(decode)
        .collect();
    let name = if arguments.is_empty() {
        "sh".into()
    } else {
        arguments.remove(0)
    };
    let code = runtime::block_on(async {
        let mut shell = Shell::new(&name);
        let inherited = shell.fds.clone();
        let _process = Process::start(shell.pid, 0, vec![name.clone()]);
        let result = match builtins::find_utility(&name) {
            // A native shell would mistake this `ps` for a list of its own processes.
            Some(_) if name == "ps" && cohab_guest::context::has_native_programs() => {
                Err(Unwind::Failed(
                    127,
                    "the image has none, and cohab's sees no native process".into(),
                ))
            }
            Some(utility) => utility(&mut shell, &name, &arguments).await,
            None => start(&mut shell, &arguments).await,
        };
        shell.line = 0;
        let code = shell.finish(builtins::named(&name, result)).await;
        shell.fds = io::Fds::default();
        exec::jobs::wind_down(inherited).await;
        // Skip the destructors: the memory is freed with the instance.
        std::mem::forget(shell);
        code
    });
    // Returning is quicker than an exit, for which the engine takes a backtrace.
    if code != 0 {
        cohab_guest::program::exit(code);
    }
}

async fn start(shell: &mut Shell, mut arguments: &[String]) -> Exec {
    let mut files = StartupFiles::default();
    while let Some((word, mut rest)) = arguments
        .split_first()
        .filter(|(word, _)| word.starts_with(['-', '+']))
    {
        match word.as_str() {
            "-" | "--" => {
                arguments = rest;
                break;
            }
            "--login" => files.is_login = true,
            "--noprofile" => files.skips_profile = true,
            "--norc" => files.skips_rc = true,
            "--session" => session::serve(shell).await,
            "--version" => {
                return shell
                    .print("cohab sh, for the language of GNU bash, version 5.2\n")
                    .await;
            }
            "-O" | "+O" => {
                let name = rest
                    .split_off_first()
                    .ok_or_else(|| Unwind::usage("-O: option requires an argument"))?;
                shell.options.set(
                    options::find(&SHOPT, name).map_err(Unwind::usage)?,
                    word == "-O",
                );
            }
            _ if word.starts_with("--") => {
                return Err(Unwind::usage(format!(
                    "{word}: unknown or unsupported option"
                )));
            }
            _ => {
                files.is_login |= word.contains('l');
                files.is_interactive |= word.contains('i');
                shell.mode = ["c", "s"]
                    .into_iter()
                    .find(|mode| word.contains(mode))
                    .unwrap_or(shell.mode);
                shell
                    .options
                    .apply(&word.replace(['c', 's', 'l', 'i'], ""), &mut rest)
                    .map_err(Unwind::usage)?;
            }
        }
        arguments = rest;
    }
    shell.import_functions();
    let reads_stdin = shell.mode == "s" || (shell.mode.is_empty() && arguments.is_empty());
    files.is_interactive |= reads_stdin && shell.fds.is_terminal(0);
    if files.is_interactive {
        shell.options.set(Switch::Interactive, true);
        shell.options.set(Switch::ExpandAliases, true);
    }
    files.read(shell).await?;
    match (shell.mode, arguments) {
        ("c", []) => return Err(Unwind::usage("-c: option requires an argument")),
        ("c", [text, rest @ ..]) => {
            shell.script = Rc::new(Script {
                path: None,
                text: text.clone(),
            });
            arguments = rest;
        }
        ("", [path, ..]) => {
            shell.script = shell.read_script(path).await.map_err(|error| match error {
                Unwind::Failed(1, message) => Unwind::Failed(127, message),
                other => other,
            })?;
        }
        _ => {
            shell.mode = if files.is_interactive { "i" } else { "s" };
            shell.arguments = arguments.into();
            return shell.run_from(&*shell.fds.input(0)?).await;
        }
    }
    if let [name, arguments @ ..] = arguments {
        (shell.name, shell.arguments) = (name.clone(), arguments.into());
    }
    shell.run_script(1, Then::GoOn).await
}
