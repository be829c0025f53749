//! Finds and runs what is neither a function nor a builtin.

use std::cell::LazyCell;
use std::io::Read;

use cohab_guest::bindings::cohab::sandbox::guests::Launch;
use cohab_guest::{Error, ErrorKind, context};

use crate::builtins;
use crate::io::describe;
use crate::runtime::{self, Boxed};
use crate::state::{Exec, Shell, Unwind};
use crate::text::{decode, to_utf8};

/// The sandbox's programs seem to be in each of these. The last is on an image's `PATH`.
const BIN_DIRECTORIES: [&str; 4] = ["/usr/bin", "/bin", "/usr/local/bin", "/.cohab/bin"];
/// Where the bundled pip puts commands. Like the sandbox's programs, they need no `PATH`.
const PIP_SCRIPTS: &str = "/.python/bin";
const MAX_FIRST_LINE: u64 = 256;

thread_local! {
    static PROGRAMS: LazyCell<Vec<String>> = LazyCell::new(context::programs);
    /// Each name with its placeholder.
    static SECRETS: LazyCell<Vec<(String, String)>> = LazyCell::new(|| {
        let with_placeholder = |name: String| Some((name.clone(), std::env::var(name).ok()?));
        context::secrets().into_iter().filter_map(with_placeholder).collect()
    });
}

pub enum Location {
    Program(String),
    File(String),
}

impl Location {
    pub fn path(&self) -> String {
        match self {
            Self::Program(name) => format!("{}/{name}", BIN_DIRECTORIES[0]),
            Self::File(path) => path.clone(),
        }
    }
}

pub fn programs() -> Vec<String> {
    PROGRAMS.with(|programs| programs.to_vec())
}

fn program(name: &str) -> Option<Location> {
    let exists = builtins::find_utility(name).is_some()
        || PROGRAMS.with(|programs| programs.iter().any(|known| known == name));
    exists.then(|| Location::Program(name.into()))
}

/// The program that a path such as `/bin/sh` stands for.
pub fn program_at(path: &str) -> Option<Location> {
    let (directory, name) = path.rsplit_once('/')?;
    BIN_DIRECTORIES
        .contains(&directory)
        .then(|| program(name))?
}

impl Shell {
    pub fn locate(&self, name: &str) -> Option<Location> {
        let file = |path: String| {
            self.metadata(&path)
                .is_ok_and(|m| !m.is_dir())
                .then_some(Location::File(path))
        };
        if name.contains('/') {
            return program_at(name).or_else(|| file(name.into()));
        }
        let directories = self.variables.text("PATH").unwrap_or_default().split(':');
        directories
            .map(|directory| {
                format!(
                    "{}/{name}",
                    if directory.is_empty() { "." } else { directory }
                )
            })
            .find_map(|path| program_at(&path).or_else(|| file(path)))
            .or_else(|| program(name))
            .or_else(|| file(format!("{PIP_SCRIPTS}/{name}")))
    }

    fn first_line(&self, path: &str) -> std::io::Result<String> {
        let mut start = Vec::new();
        std::fs::File::open(self.path(path))?
            .take(MAX_FIRST_LINE)
            .read_to_end(&mut start)?;
        Ok(decode(&start)
            .trim_start_matches('\u{feff}')
            .lines()
            .take(1)
            .collect())
    }

    /// WASI has no modes, so a script counts as executable unless this shell's `chmod` said otherwise.
    pub fn is_executable(&self, path: &str) -> bool {
        let told = self
            .executable
            .borrow()
            .get(&self.clean_path(path))
            .copied();
        match self.metadata(path) {
            Ok(metadata) if metadata.is_dir() => true,
            Ok(_) => told.unwrap_or_else(|| {
                self.first_line(path)
                    .is_ok_and(|line| line.starts_with("#!"))
            }),
            Err(_) => program_at(path).is_some(),
        }
    }

    pub fn run_external<'a>(
        &'a mut self,
        name: &'a str,
        arguments: &'a [String],
    ) -> Boxed<'a, Exec> {
        Box::pin(async move {
            match self.locate(name) {
                Some(Location::Program(program)) => match builtins::find_utility(&program) {
                    Some(utility) => {
                        builtins::named(&program, utility(self, &program, arguments).await)
                    }
                    None => self.launch(&program, arguments).await,
                },
                Some(Location::File(path)) => self.run_file(path, arguments).await,
                None if !name.contains('/') => Err(Unwind::Failed(127, not_found(name))),
                None => Err(match self.metadata(name) {
                    Ok(_) => Unwind::Failed(126, format!("{name}: Is a directory")),
                    Err(error) => Unwind::Failed(127, format!("{name}: {}", describe(&error))),
                }),
            }
        })
    }

    async fn run_file(&mut self, path: String, arguments: &[String]) -> Exec {
        let refuse = |status, cause: &str| Unwind::Failed(status, format!("{path}: {cause}"));
        if self.executable.borrow().get(&self.clean_path(&path)) == Some(&false) {
            return Err(refuse(126, "Permission denied"));
        }
        let line = self
            .first_line(&path)
            .map_err(|error| refuse(126, &describe(&error)))?;
        let has_native_programs = context::has_native_programs();
        if has_native_programs && line.starts_with("\x7fELF") {
            return self.launch(&self.clean_path(&path), arguments).await;
        }
        if line.contains('\0') {
            return Err(refuse(
                126,
                "cannot execute binary file: only scripts and the sandbox's programs can run",
            ));
        }
        let line = line.strip_prefix("#!").unwrap_or("/bin/sh").trim();
        let (interpreter, option) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        // An interpreter can be a script itself, as a virtual environment's `python` is.
        let is_script = || {
            self.first_line(interpreter)
                .is_ok_and(|line| line.starts_with("#!"))
        };
        let by_path = (has_native_programs || is_script()).then(|| self.locate(interpreter));
        let by_name = || interpreter.rsplit('/').next().and_then(program);
        let Some(interpreter) = by_path.flatten().or_else(by_name) else {
            return Err(refuse(
                127,
                &format!("bad interpreter: {interpreter}: no such program"),
            ));
        };
        let option = Some(option.trim().to_owned()).filter(|option| !option.is_empty());
        let arguments: Vec<_> = option
            .into_iter()
            .chain([path])
            .chain(arguments.iter().cloned())
            .collect();
        self.deeper(Box::new(move |shell| {
            Box::pin(async move { shell.run_external(&interpreter.path(), &arguments).await })
        }))
        .await
    }

    pub async fn launch(&self, program: &str, arguments: &[String]) -> Exec {
        let refuse = |cause: String| Unwind::Failed(126, format!("{program}: {cause}"));
        let launch = Launch::new(program);
        let arguments = arguments
            .iter()
            .map(|text| to_utf8(text))
            .collect::<Result<Vec<_>, _>>()
            .map_err(refuse)?;
        launch.args(&arguments);
        launch.env_clear();
        let mut environment = self.environment();
        for (name, placeholder) in SECRETS.with(|secrets| secrets.to_vec()) {
            // A secret follows its placeholder, so `unset` and `env -i` withhold it.
            let is_replaced = environment
                .get(&name)
                .is_some_and(|text| *text != placeholder);
            if !is_replaced
                && environment
                    .values()
                    .chain(&arguments)
                    .any(|text| text.contains(&placeholder))
            {
                environment.remove(&name);
                launch.secret(&name);
            }
        }
        for (name, text) in environment {
            launch.env(
                &name,
                &to_utf8(&text).map_err(|cause| refuse(format!("{name}: {cause}")))?,
            );
        }
        launch.cwd(&self.cwd);
        if let Ok(stdin) = self.fds.input(0)
            && let Some(stream) = stdin.share()?
        {
            launch.stdin(stream);
        }
        let share = |number| {
            self.fds.output(number).map_or_else(
                |_| crate::io::Output::null().share(),
                |output| output.share(),
            )
        };
        launch.stdout(share(1)?);
        launch.stderr(share(2)?);

        let failed = |error: Error| {
            let status = match error.kind() {
                ErrorKind::NotFound => 127,
                ErrorKind::TimedOut => 124,
                ErrorKind::Trapped => 134,
                _ => 126,
            };
            Unwind::Failed(status, format!("{program}: {error}"))
        };
        let process = Launch::process(launch).map_err(|error| failed(error.into()))?;
        runtime::ready(process.subscribe()).await;
        process.wait().map_err(|error| failed(error.into()))
    }
}

const BUNDLED: [&str; 3] = [
    "curl jq llm pip pip3 python python3",
    include_str!("../../../coreutils/coreutils.aliases"),
    include_str!("../../../tools/tools.aliases"),
];

fn not_found(name: &str) -> String {
    let message = format!("{name}: command not found");
    let mut bundled = BUNDLED.iter().flat_map(|names| names.split_whitespace());
    if bundled.any(|known| known == name) {
        format!("{message}; to install it, run `make install-programs` in cohab's source")
    } else if let Some(other) = stand_in(name) {
        format!("{message}; try `{other}`")
    } else {
        message
    }
}

/// What does the job of a well-known program that is not bundled.
fn stand_in(name: &str) -> Option<&'static str> {
    Some(match name {
        "pytest" => "pip install pytest",
        "sqlite3" => "python3 -m sqlite3",
        "df" => "du -sh",
        "flock" => "until mkdir lock; do sleep 0.1; done",
        "perl" => "python3",
        "rg" | "ag" => "grep -rn",
        "wget" => "curl -LO",
        "ps" => "jobs",
        _ => return None,
    })
}
