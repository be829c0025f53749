//! Finds and runs what is neither a function nor a builtin.

use std::cell::{Cell, LazyCell};
use std::io::Read;

use cohab_guest::bindings::cohab::sandbox::guests::Launch;
use cohab_guest::{Error, ErrorKind, context, modes};

use crate::builtins;
use crate::io::{Whereabouts, describe};
use crate::runtime::{self, Boxed};
use crate::state::{Exec, Shell, Unwind};
use crate::text::{decode, to_utf8};

/// The sandbox's programs appear to be in each of these. The last is on an image's `PATH`.
const BIN_DIRECTORIES: [&str; 4] = ["/usr/bin", "/bin", "/usr/local/bin", "/.cohab/bin"];
/// Where the bundled pip puts commands. Like the sandbox's programs, they need no `PATH`.
const PIP_SCRIPTS: &str = "/.python/bin";
const MAX_FIRST_LINE: u64 = 256;
/// A directory that the host provides, which is always empty and refuses new entries.
const REMOVED_DIRECTORY: &str = "/dev/removed";
const USE_AN_IMAGE: &str = "to run native programs, use an image";

thread_local! {
    static PROGRAMS_ENDED: Cell<u64> = const { Cell::new(0) };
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
        self.locate_all(name).next()
    }

    /// Each place where `name` is found, in `PATH` order. A sandbox program is listed only once.
    pub fn locate_all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Location> {
        let is_path = name.contains('/');
        let directories = self.search_path.or(self.variables.text("PATH"));
        let directories = directories.unwrap_or_default().split(':');
        let on_path = directories.filter(move |_| !is_path).map(move |directory| {
            let directory = if directory.is_empty() { "." } else { directory };
            format!("{directory}/{name}")
        });
        let file = |path: String| {
            self.metadata(&path)
                .is_ok_and(|m| !m.is_dir())
                .then_some(Location::File(path))
        };
        let paths = is_path.then(|| name.into()).into_iter().chain(on_path);
        let from_pip = (!is_path).then(|| format!("{PIP_SCRIPTS}/{name}"));
        let mut has_program = false;
        paths
            .filter_map(move |path| program_at(&path).or_else(|| file(path)))
            .chain(std::iter::once_with(|| program(name)).flatten())
            .chain(from_pip.into_iter().filter_map(file))
            .filter(move |location| match location {
                Location::Program(_) => !std::mem::replace(&mut has_program, true),
                Location::File(_) => true,
            })
    }

    /// Checks whether the working directory was renamed. No builtin renames a directory, so this
    /// checks only after a program has run.
    pub(super) fn notice_renames(&mut self) {
        let ended = PROGRAMS_ENDED.get();
        if std::mem::replace(&mut self.cwd_checked_at, ended) != ended {
            self.follow_directory();
        }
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
                    Err(error) => {
                        let message = format!("{name}: {}", describe(&error));
                        let is_system = |directory| name.starts_with(&format!("{directory}/"));
                        match BIN_DIRECTORIES.iter().any(is_system) {
                            true => Unwind::Failed(127, with_advice(message)),
                            false => Unwind::Failed(127, message),
                        }
                    }
                }),
            }
        })
    }

    async fn run_file(&mut self, path: String, arguments: &[String]) -> Exec {
        let refuse = |status, cause: &str| Unwind::Failed(status, format!("{path}: {cause}"));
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
                &match has_native_programs {
                    true => "cannot execute binary file".into(),
                    false => format!("cannot execute binary file; {USE_AN_IMAGE}"),
                },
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
                &with_advice(format!("bad interpreter: {interpreter}: no such program")),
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
            // A secret is passed on only with its placeholder, so `unset` and `env -i` withhold it.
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
        match self.directory.whereabouts(&self.cwd) {
            Whereabouts::Unchanged => launch.cwd(&self.cwd),
            Whereabouts::Moved(path) => launch.cwd(&path),
            Whereabouts::Removed => launch.cwd(REMOVED_DIRECTORY),
        }
        self.fds.pass_to(&launch)?;

        let failed = |error: Error| {
            let status = match error.kind() {
                ErrorKind::NotFound => 127,
                ErrorKind::TimedOut => 124,
                ErrorKind::Trapped => 134,
                _ => 126,
            };
            Unwind::Failed(status, format!("{program}: {error}"))
        };
        modes::set_umask(self.umask);
        let process = Launch::process(launch).map_err(|error| failed(error.into()))?;
        runtime::ready(process.subscribe()).await;
        PROGRAMS_ENDED.set(PROGRAMS_ENDED.get() + 1);
        process.wait().map_err(|error| failed(error.into()))
    }
}

const BUNDLED: [&str; 5] = [
    "bzip2 curl git jq llm pip pip3 python python3 rg sqlite3 xz",
    include_str!("../../../bzip2/bzip2.aliases"),
    include_str!("../../../coreutils/coreutils.aliases"),
    include_str!("../../../tools/tools.aliases"),
    include_str!("../../../xz/xz.aliases"),
];

fn not_found(name: &str) -> String {
    let message = format!("{name}: command not found");
    let mut bundled = BUNDLED.iter().flat_map(|names| names.split_whitespace());
    if bundled.any(|known| known == name) {
        format!("{message}; to install it, run `make install-programs` in cohab's source")
    } else if let Some(other) = stand_in(name) {
        with_advice(format!("{message}; try `{other}`"))
    } else {
        with_advice(message)
    }
}

/// Adds the advice to use an image to a missing program's message, unless one is in use.
fn with_advice(message: String) -> String {
    match context::has_native_programs() {
        true => message,
        false => format!("{message}; {USE_AN_IMAGE}"),
    }
}

/// What to use instead of a well-known program that is not bundled.
fn stand_in(name: &str) -> Option<&'static str> {
    Some(match name {
        "pytest" => "pip install pytest",
        "df" => "du -sh",
        "flock" => "until mkdir lock; do sleep 0.1; done",
        "perl" => "python3",
        "ag" => "rg",
        "wget" => "curl -LO",
        _ => return None,
    })
}
