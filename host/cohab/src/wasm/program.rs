//! A program that is compiled and linked, and the ways to name one.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasmtime::component::{ComponentExportIndex, InstancePre};

use super::state::GuestState;
use crate::error::{Error, Result};
use crate::events::Role;

/// A name with this prefix always means the bundled program.
pub(super) const BUNDLED: &str = "bundled:";

/// A program that is ready to launch, any number of times, in the sandboxes of the host that loaded
/// it. Cheap to clone.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let host = cohab::Host::new()?;
/// let shell = host.program("sh").await?;
/// let sandbox = host.sandbox().create().await?;
/// assert_eq!(sandbox.view().exec(&shell, ["-c", "exit 3"]).await?.exit_code, 3);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Program {
    pub(super) label: Label,
    pub(super) linked: Arc<Linked>,
}

/// A program's names: the one that events show, and its `argv[0]`.
#[derive(Clone)]
pub(crate) struct Label {
    pub name: Arc<str>,
    pub argv0: Arc<str>,
}

pub(super) struct Linked {
    pub pre: InstancePre<GuestState>,
    pub run: Option<ComponentExportIndex>,
    pub handle: Option<ComponentExportIndex>,
}

impl Program {
    /// The name that it was asked for by, or its file's name without the extension.
    pub fn name(&self) -> &str {
        &self.label.name
    }

    /// Whether it answers messages.
    pub fn is_agent(&self) -> bool {
        self.linked.handle.is_some()
    }

    /// Whether it runs as a command.
    pub fn is_process(&self) -> bool {
        self.linked.run.is_some()
    }

    pub(crate) fn check_role(&self, role: Role) -> Result<()> {
        let name = self.argv0();
        match role {
            Role::Agent if !self.is_agent() => Err(Error::Invalid(format!(
                "{name} is a process, not an agent; run it with `exec`"
            ))),
            Role::Process if !self.is_process() => Err(Error::Invalid(format!(
                "{name} is an agent, not a process; send it a message with `ask`"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn argv0(&self) -> &str {
        &self.label.argv0
    }

    /// The same program, under the name that a sandbox registered it as.
    pub(crate) fn renamed(self, name: &str) -> Self {
        let label = Label::of(name);
        Self { label, ..self }
    }
}

impl Label {
    pub fn of(name: &str) -> Self {
        let name = Arc::<str>::from(name);
        let argv0 = name.clone();
        Self { name, argv0 }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Program").field(&self.name()).finish()
    }
}

/// Names a program. A string is the name of a registered or bundled program if there is one, and
/// otherwise a path. A [`Path`] is always a path. `bundled:sh` is always the bundled program, and
/// `oci://…` is a component in a registry.
///
/// In a sandbox with an image, a process's name is looked up on the image's `PATH` before the
/// bundled programs, and a path is the sandbox's unless it ends in `.wasm`.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let host = cohab::Host::new()?;
/// assert!(host.program("sh").await.is_ok());
/// assert!(host.program(std::path::Path::new("sh")).await.is_err());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ProgramSource(pub(super) Source);

#[derive(Clone, Debug)]
pub(super) enum Source {
    /// A name given by a guest. It is never treated as a host path.
    Name(String),
    NameOrPath(String),
    Path(PathBuf),
    Loaded(Program),
}

impl ProgramSource {
    /// A registered or bundled program, as a guest names one.
    pub(crate) fn name_only(name: String) -> Self {
        Self(Source::Name(name))
    }

    /// The name or path to look for in an image. None if this can only mean a component.
    pub(crate) fn name_in_image(&self) -> Option<&str> {
        let name = match &self.0 {
            Source::Name(name) => name,
            Source::NameOrPath(name) if !name.ends_with(".wasm") => name,
            _ => return None,
        };
        Some(name.as_str()).filter(|name| !name.starts_with(BUNDLED))
    }

    /// The text that the owner gave, which may name something outside this host.
    pub(crate) fn owners_text(&self) -> Option<&str> {
        match &self.0 {
            Source::NameOrPath(text) => Some(text),
            _ => None,
        }
    }
}

impl From<String> for ProgramSource {
    fn from(text: String) -> Self {
        Self(Source::NameOrPath(text))
    }
}

impl From<&str> for ProgramSource {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for ProgramSource {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<PathBuf> for ProgramSource {
    fn from(path: PathBuf) -> Self {
        Self(Source::Path(path))
    }
}

impl From<&Path> for ProgramSource {
    fn from(path: &Path) -> Self {
        path.to_owned().into()
    }
}

impl From<&PathBuf> for ProgramSource {
    fn from(path: &PathBuf) -> Self {
        path.clone().into()
    }
}

impl From<Program> for ProgramSource {
    fn from(program: Program) -> Self {
        Self(Source::Loaded(program))
    }
}

impl From<&Program> for ProgramSource {
    fn from(program: &Program) -> Self {
        program.clone().into()
    }
}
