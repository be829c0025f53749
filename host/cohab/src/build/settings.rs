//! An image's settings, and the instructions that change them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::instruction::{Command, Setting, unsupported};
use super::shell_form::Script;
use super::words::Scope;
use crate::env::{Env, check_variables};
use crate::error::{Error, Result, excerpt};
use crate::native::Image;

/// Labels with this prefix say what an image may do, so they come only from its base.
const OWN_LABELS: &str = "cohab.";

/// How an image's programs are meant to be run, from [`Host::image_config`](crate::Host::image_config).
///
/// ```
/// # #[tokio::main] async fn main() -> cohab::Result<()> {
/// let config = cohab::Host::new()?.image_config("host").await?;
/// assert_eq!(config.env[0].0, "PATH");
/// assert!(config.entrypoint.is_empty());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ImageConfig {
    /// The variables, sorted by name. `PATH` is always among them.
    pub env: Vec<(String, String)>,
    /// The absolute path that commands start in.
    pub working_dir: Option<String>,
    /// `USER` or `USER:GROUP`.
    pub user: Option<String>,
    /// The program that a container would start, with its first arguments. A sandbox does not run
    /// it.
    pub entrypoint: Vec<String>,
    /// The default arguments of the entry point, or without one the default command.
    pub cmd: Vec<String>,
    /// The labels.
    pub labels: BTreeMap<String, String>,
}

impl ImageConfig {
    pub(crate) fn of(image: &Image) -> Result<Self> {
        let mut env = image.env();
        env.entry("PATH".into())
            .or_insert_with(|| cohab_jail::DEFAULT_PATH.into());
        let env = env.into_iter().collect();
        let Image::Stored(image) = image else {
            return Ok(Self {
                env,
                ..Self::default()
            });
        };
        let stored = Stored::read(image)?;
        Ok(Self {
            env,
            working_dir: image.working_dir().map(Into::into),
            user: image.user().map(Into::into),
            entrypoint: stored.entrypoint.unwrap_or_default(),
            cmd: stored.cmd.unwrap_or_default(),
            labels: stored.labels.unwrap_or_default(),
        })
    }
}

/// The `config` object of an image's configuration. Docker writes `null` for what is not set.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stored {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    shell: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
    exposed_ports: Option<BTreeMap<String, Value>>,
    volumes: Option<BTreeMap<String, Value>>,
    on_build: Option<Vec<String>>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

impl Stored {
    fn read(image: &cohab_images::Image) -> Result<Self> {
        let settings = image.settings().map_err(Error::from_store)?;
        serde_json::from_value(settings.into()).map_err(|cause| {
            Error::Invalid(format!("the image's configuration is damaged: {cause}"))
        })
    }
}

/// The settings of a stage that is being built.
#[derive(Clone)]
pub(super) struct Settings {
    pub env: Env,
    pub working_dir: Option<String>,
    pub user: Option<String>,
    /// Whether `CMD` is the base's, which a new `ENTRYPOINT` clears.
    inherits_cmd: bool,
    stored: Stored,
}

impl Settings {
    pub fn of(base: &cohab_images::Image) -> Result<Self> {
        let stored = Stored::read(base)?;
        Ok(Self {
            env: base.env().iter().cloned().collect(),
            working_dir: base.working_dir().map(Into::into),
            user: base.user().map(Into::into),
            inherits_cmd: true,
            stored,
        })
    }

    /// Takes these as the base of a new stage.
    pub fn start_stage(&mut self) -> Result<()> {
        self.inherits_cmd = true;
        match self.stored.on_build.as_deref() {
            None | Some([]) => Ok(()),
            Some(_) => Err(unsupported("a base image with ONBUILD instructions")),
        }
    }

    pub fn apply(&mut self, setting: &Setting, scope: &Scope) -> Result<()> {
        match setting {
            Setting::Env(text) => {
                self.env.extend(scope.pairs(text)?);
                check_variables(&self.env)?;
            }
            Setting::Label(text) => {
                for (name, value) in scope.pairs(text)? {
                    self.label(name, value)?;
                }
            }
            Setting::Maintainer(name) => self.label("maintainer".into(), name.clone())?,
            Setting::User(user) => self.user = Some(scope.word(user)?).filter(|it| !it.is_empty()),
            Setting::StopSignal(signal) => self.set("StopSignal", scope.word(signal)?.into()),
            Setting::Healthcheck(check) => self.set("Healthcheck", check.clone()),
            Setting::Expose(words) => {
                for ports in scope
                    .words(words)?
                    .iter()
                    .flat_map(|it| it.split_whitespace())
                {
                    let exposed = self.stored.exposed_ports.get_or_insert_default();
                    for port in parse_ports(ports)? {
                        scope.spend(port.len())?;
                        exposed.insert(port, json!({}));
                    }
                }
            }
            Setting::Volume(paths) => {
                let paths = scope.words(paths)?.into_iter();
                let volumes = self.stored.volumes.get_or_insert_default();
                volumes.extend(paths.map(|path| (path, json!({}))));
            }
            Setting::Shell(words) => self.stored.shell = Some(words.clone()),
            Setting::Cmd(command) => {
                self.stored.cmd = Some(self.arguments(command));
                self.inherits_cmd = false;
            }
            Setting::Entrypoint(command) => {
                self.stored.entrypoint = Some(self.arguments(command));
                self.stored.cmd.take_if(|_| self.inherits_cmd);
            }
        }
        Ok(())
    }

    /// The program and arguments that run `command`.
    pub fn arguments(&self, command: &Command) -> Vec<String> {
        match command {
            Command::Exec(words) => words.clone(),
            Command::Script(Script::Shell(text) | Script::Executable(text)) => {
                let shell = self.stored.shell.clone().filter(|it| !it.is_empty());
                let shell = shell.unwrap_or_else(|| vec!["/bin/sh".into(), "-c".into()]);
                [shell, vec![text.clone()]].concat()
            }
        }
    }

    /// `path`, from the working directory. It ends in a slash if it can only be a directory.
    pub fn absolute(&self, path: &str) -> String {
        let start = self
            .working_dir
            .as_deref()
            .filter(|_| !path.starts_with('/'));
        let mut names = Vec::new();
        for name in start.unwrap_or_default().split('/').chain(path.split('/')) {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                name => names.push(name),
            }
        }
        if matches!(path.rsplit('/').next(), Some("" | "." | "..")) {
            names.push("");
        }
        format!("/{}", names.join("/"))
    }

    pub fn to_json(&self) -> serde_json::Map<String, Value> {
        let env = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let mut all = json!(self.stored);
        all["Env"] = env.collect();
        all["WorkingDir"] = json!(self.working_dir);
        all["User"] = json!(self.user);
        let fields = all.as_object().into_iter().flatten();
        let set = fields.filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }

    fn label(&mut self, name: String, value: String) -> Result<()> {
        if name.starts_with(OWN_LABELS) {
            return Err(Error::Invalid(format!(
                "labels that start with `{OWN_LABELS}` are cohab's own"
            )));
        }
        self.stored
            .labels
            .get_or_insert_default()
            .insert(name, value);
        Ok(())
    }

    fn set(&mut self, field: &str, value: Value) {
        self.stored.others.insert(field.to_owned(), value);
    }
}

/// Reads `[HOST:]PORT[-LAST][/PROTOCOL]`.
fn parse_ports(text: &str) -> Result<impl Iterator<Item = String>> {
    let (ports, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    let ports = ports.rsplit(':').next().unwrap_or(ports);
    let (first, last) = ports.split_once('-').unwrap_or((ports, ports));
    let protocol = protocol.to_lowercase();
    match (first.parse::<u16>(), last.parse::<u16>(), &*protocol) {
        (Ok(first), Ok(last), "tcp" | "udp" | "sctp") if first <= last => {
            Ok((first..=last).map(move |port| format!("{port}/{protocol}")))
        }
        _ => Err(Error::Invalid(format!(
            "{:?} is not a port, such as 80 or 53/udp",
            excerpt(text)
        ))),
    }
}
