//! Fills in the library's specification of a sandbox from the arguments of `cohab.Sandbox`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use cohab::{MountSpec, SandboxBuilder, SandboxSpec, SecretSpec};
use pyo3::prelude::*;

use crate::errors::InvalidError;

/// These do not go through the specification's serialised form, which has no place for a secret's
/// value or for a path that is not UTF-8.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Settings {
    image: Option<String>,
    env: BTreeMap<String, String>,
    files: Option<PathBuf>,
    dir: Option<PathBuf>,
    /// Host path, guest path, and whether it is read-only.
    mounts: Vec<(PathBuf, String, bool)>,
    allow: Vec<String>,
    block: Vec<String>,
    gate: String,
    ca_files: Vec<PathBuf>,
    proxy: Option<String>,
    /// Name, value and rules.
    secrets: Vec<(String, String, Vec<String>)>,
    limits: BTreeMap<String, String>,
    programs: BTreeMap<String, PathBuf>,
    log_content: bool,
    pub traceparent: Option<String>,
}

impl Settings {
    /// Whether creating the sandbox takes more than a moment.
    pub fn loads_files(&self) -> bool {
        self.image.is_some() || self.files.is_some() || !self.programs.is_empty()
    }

    pub fn builder(self, host: &cohab::Host) -> cohab::Result<SandboxBuilder> {
        let mut spec = SandboxSpec::default();
        spec.image = self.image;
        spec.env.extend(self.env);
        spec.files = self.files;
        spec.dir = self.dir;
        spec.log_content = self.log_content;
        for (host, guest, read_only) in self.mounts {
            spec.mounts
                .push(MountSpec::new(host, guest).read_only(read_only));
        }
        spec.network.allow = self.allow;
        spec.network.block = self.block;
        spec.network.gate = self.gate.parse()?;
        spec.network.ca = self.ca_files;
        spec.network.proxy = self.proxy;
        for (name, value, rules) in self.secrets {
            let mut secret = SecretSpec::new(name, rules);
            secret.set_value(value);
            spec.secrets.push(secret);
        }
        for (name, value) in self.limits {
            spec.limits.set(name.parse()?, &value)?;
        }
        // In Python these are always paths, where the specification would try a bundled name first.
        let programs = self.programs.into_iter();
        let builder = host.sandbox().spec(spec);
        Ok(programs.fold(builder, |builder, (name, path)| builder.program(name, path)))
    }
}

pub fn seconds(what: &str, seconds: f64) -> PyResult<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| {
        InvalidError::new_err(format!(
            "{what} {seconds} is not a finite number of seconds from zero up"
        ))
    })
}
