//! The flags that describe a sandbox.

use std::env::{self, VarError};
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::{Args, ValueHint};
use cohab::{Gate, Host, Launch, Limit, MountSpec, Program, SandboxSpec, SecretSpec};
use cohab_teams::{Denials, Session, names_a_host_file, read_secret};
use cohab_telemetry::Trace;
use indexmap::IndexMap;

use crate::context::Context;
use crate::{exit, terminal};

#[derive(Args)]
pub struct SandboxFlags {
    /// Start from an image and run its programs: `host`, a directory, an archive or a reference
    #[arg(long, value_name = "IMAGE", value_hint = ValueHint::AnyPath)]
    image: Option<String>,

    /// Give guests a host directory, in place; `.` or `HOST::/` makes it the workspace
    #[arg(long, value_name = "HOST[::GUEST]", value_parser = Directory::parse, value_hint = ValueHint::DirPath)]
    dir: Vec<Directory>,

    /// Give guests a host directory, read-only
    #[arg(long, value_name = "HOST[::GUEST]", value_parser = Directory::parse, value_hint = ValueHint::DirPath)]
    dir_ro: Vec<Directory>,

    /// Start the workspace as a copy of a host directory
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    files: Option<PathBuf>,

    /// Set a variable, or pass on the host's
    #[arg(long, value_name = "KEY[=VALUE]")]
    env: Vec<String>,

    /// Let guests launch a file, or a bundled program, by this name
    #[arg(long = "program", value_name = "NAME=PATH", value_parser = parse_program)]
    pub programs: Vec<(String, String)>,

    /// Write what happens to a file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    pub events: Option<PathBuf>,

    /// Have events also hold arguments, messages and conversations with models
    #[arg(long, requires = "events")]
    log_content: bool,

    #[command(flatten)]
    network: NetworkFlags,

    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Args, Clone)]
pub struct UserFlag {
    /// Run the image's programs as this user, in place of the image's own
    #[arg(long, value_name = "NAME", requires = "image")]
    user: Option<String>,
}

impl UserFlag {
    pub fn apply(&self, launch: Launch) -> Launch {
        match &self.user {
            Some(user) => launch.user(user),
            None => launch,
        }
    }
}

#[derive(Args)]
struct NetworkFlags {
    /// Allow `[scheme://]host[:port]`, `*.domain`, an address, a range or `*`
    #[arg(long, value_name = "RULE", help_heading = "Network")]
    allow: Vec<String>,

    /// Block a host, address or range, whatever is allowed
    #[arg(long, value_name = "RULE", help_heading = "Network")]
    block: Vec<String>,

    /// Admit each connection (`per-connection`, the default), or also take turns (`per-agent`)
    #[arg(long, value_name = "MODE", help_heading = "Network")]
    gate: Option<Gate>,

    /// Also trust the certificates in a PEM file
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    ca: Vec<PathBuf>,

    #[command(flatten)]
    proxy: ProxyFlag,

    /// Send the host's variable NAME in request headers to RULE; the guest sees a placeholder
    #[arg(long = "secret", value_name = "NAME@RULE", help_heading = "Network")]
    secrets: Vec<String>,
}

#[derive(Args, Default)]
pub struct ProxyFlag {
    /// Reach destinations through an HTTP proxy, or with `env` through HTTPS_PROXY and HTTP_PROXY
    #[arg(long = "proxy", value_name = "URL", help_heading = "Network")]
    pub url: Option<String>,
}

#[derive(Args, Default)]
pub struct LimitFlags {
    /// How long a process may live, or an agent take over one message, such as 30s
    #[arg(
        long,
        value_name = "DURATION",
        allow_hyphen_values = true,
        help_heading = "Limits"
    )]
    timeout: Option<String>,

    /// Memory for each guest, such as 256MiB
    #[arg(
        long,
        value_name = "SIZE",
        allow_hyphen_values = true,
        help_heading = "Limits"
    )]
    memory: Option<String>,

    /// How much the sandbox's files may grow, such as 1GiB
    #[arg(
        long,
        value_name = "SIZE",
        allow_hyphen_values = true,
        help_heading = "Limits"
    )]
    disk: Option<String>,

    /// Set any limit: timeout, memory, handles, output, message, mailbox, disk, files,
    /// total_memory, guests, depth, connections, requests, processes or cpus
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_limit, help_heading = "Limits")]
    limit: Vec<(Limit, String)>,
}

impl LimitFlags {
    pub fn given(&self) -> impl Iterator<Item = (Limit, &str)> {
        let by_flag = [
            (Limit::Timeout, &self.timeout),
            (Limit::Memory, &self.memory),
            (Limit::Disk, &self.disk),
        ];
        let by_flag = by_flag.into_iter();
        let by_name = self.limit.iter().map(|(limit, text)| (*limit, &**text));
        by_name.chain(by_flag.filter_map(|(limit, text)| Some((limit, text.as_deref()?))))
    }
}

impl SandboxFlags {
    /// The spec that the flags describe, except for `--program`, whose files [`open`](Self::open)
    /// compiles.
    pub fn spec(&self) -> Result<SandboxSpec> {
        let mut spec = SandboxSpec::default();
        spec.image.clone_from(&self.image);
        self.describe_files(&mut spec)?;
        for (limit, text) in self.limits.given() {
            spec.limits.set(limit, text)?;
        }
        for flag in &self.env {
            spec.env.extend(variable("--env", flag)?);
        }
        spec.network.allow.clone_from(&self.network.allow);
        spec.network.block.clone_from(&self.network.block);
        spec.network.ca.clone_from(&self.network.ca);
        spec.network.proxy.clone_from(&self.network.proxy.url);
        spec.log_content = self.log_content;
        spec.network.gate = self.network.gate.unwrap_or_default();
        for (name, rules) in self.secrets()? {
            let mut secret = SecretSpec::new(name, rules);
            read_secret(&mut secret)?;
            spec.secrets.push(secret);
        }
        Ok(spec)
    }

    /// A host with room for this one sandbox.
    pub fn host(&self, context: &Context) -> Result<Host> {
        context.host(self.spec()?.effective_limits().guests)
    }

    /// Creates the sandbox.
    pub async fn open(&self, host: &Host, context: &Context) -> Result<Session> {
        self.open_logging_to(self.events.clone(), host, context)
            .await
    }

    /// Like [`open`](Self::open), but with an event log other than the one `--events` names.
    pub async fn open_logging_to(
        &self,
        events: Option<PathBuf>,
        host: &Host,
        context: &Context,
    ) -> Result<Session> {
        let mut builder = host.sandbox().spec(self.spec()?);
        for (name, _) in &self.programs {
            builder = builder.program(name, self.program(host, name, context).await?);
        }
        let sandbox = context
            .unless_stopped(async { Ok(builder.create().await?) })
            .await?;
        let denials = Denials::new(|rule| format!("add: --allow {}", terminal::shell_word(rule)));
        let mut options = context.run_options(denials, None);
        options.event_logs.extend(events);
        options.trace = Trace::start("sandbox", None);
        Ok(Session::new(sandbox, &options).await?)
    }

    /// The program that `--program` gave this name, or else the bundled one, or else the file.
    pub async fn program(&self, host: &Host, name: &str, context: &Context) -> Result<Program> {
        let given = self.programs.iter().rfind(|(known, _)| known == name);
        let source = given.map_or(name, |(_, source)| source);
        let loading = async { host.program(source).await.map_err(exit::from_loading) };
        context.unless_stopped(loading).await
    }

    pub fn has_image(&self) -> bool {
        self.image.is_some()
    }

    /// Whether `name` may be one of the image's programs, so that the sandbox must resolve it.
    pub fn leaves_to_image(&self, name: &str) -> bool {
        let is_registered = self.programs.iter().any(|(known, _)| known == name);
        !is_registered && !names_a_host_file(name, self.has_image())
    }

    /// The guest path of each mount, and whether it is read-only.
    pub fn mounts(&self) -> impl Iterator<Item = (&str, bool)> {
        let writable = self.dir.iter().map(|dir| (dir.guest.as_str(), false));
        let read_only = self.dir_ro.iter().map(|dir| (dir.guest.as_str(), true));
        writable.chain(read_only).filter(|(path, _)| *path != "/")
    }

    /// The name of each secret, once.
    pub fn secret_names(&self) -> Vec<&str> {
        let secrets = self.secrets().unwrap_or_default();
        secrets.into_keys().collect()
    }

    /// Lets the guest use every secret.
    pub fn with_secrets(&self, launch: Launch) -> Launch {
        let names = self.secret_names().into_iter();
        names.fold(launch, |launch, name| launch.secret(name))
    }

    /// Parsed here because clap's errors quote the argument, which may hold a key by mistake.
    fn secrets(&self) -> Result<IndexMap<&str, Vec<&str>>> {
        let mut rules = IndexMap::<_, Vec<_>>::new();
        for flag in &self.network.secrets {
            let name = flag.split(['@', '=']).next().unwrap_or_default();
            match flag[name.len()..].strip_prefix('@') {
                Some(rule) if !name.is_empty() => rules.entry(name).or_default().push(rule),
                _ => bail!(
                    "--secret {name} must be NAME@RULE, such as OPENAI_API_KEY@api.example.com; \
                     its value comes from the variable NAME"
                ),
            }
        }
        Ok(rules)
    }

    fn describe_files(&self, spec: &mut SandboxSpec) -> Result<()> {
        spec.files.clone_from(&self.files);
        for Directory { host, guest } in &self.dir {
            if guest != "/" {
                spec.mounts.push(MountSpec::new(host, guest));
            } else if let Some(first) = spec.files.as_ref().or(spec.dir.as_ref()) {
                bail!(
                    "{} and {} cannot both be the workspace; mount one with --dir HOST::/NAME",
                    first.display(),
                    host.display()
                );
            } else {
                spec.dir = Some(host.clone());
            }
        }
        for Directory { host, guest } in &self.dir_ro {
            let shown = host.display();
            ensure!(
                guest != "/",
                "the workspace cannot be read-only; mount it with --dir-ro {shown}::/NAME, \
                 or copy it with --files {shown}"
            );
            spec.mounts
                .push(MountSpec::new(host, guest).read_only(true));
        }
        Ok(())
    }
}

/// As in `wasmtime run`, a bare name that the host has not set stays unset.
pub fn variable(option: &str, flag: &str) -> Result<Option<(String, String)>> {
    ensure!(
        !flag.is_empty() && !flag.starts_with('='),
        "{option} {flag:?} has no name; write KEY=VALUE or KEY"
    );
    if let Some((key, value)) = flag.split_once('=') {
        return Ok(Some((key.to_owned(), value.to_owned())));
    }
    match env::var(flag) {
        Ok(value) => Ok(Some((flag.to_owned(), value))),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => bail!("{option} {flag}: the host's value is not UTF-8"),
    }
}

#[derive(Clone)]
struct Directory {
    host: PathBuf,
    /// The guest path, normalised: it is relative to `/`, and `..` cannot go above that.
    guest: String,
}

impl Directory {
    fn parse(flag: &str) -> Result<Self> {
        let (host, guest) = flag.split_once("::").unwrap_or((flag, flag));
        ensure!(
            !host.is_empty() && !guest.is_empty(),
            "expected HOST or HOST::GUEST"
        );
        let mut parts = Vec::new();
        for part in guest.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                name => parts.push(name),
            }
        }
        Ok(Self {
            host: host.into(),
            guest: format!("/{}", parts.join("/")),
        })
    }
}

fn parse_program(flag: &str) -> Result<(String, String)> {
    flag.split_once('=')
        .filter(|(name, path)| !name.is_empty() && !path.is_empty())
        .map(|(name, path)| (name.to_owned(), path.into()))
        .ok_or_else(|| anyhow!("expected NAME=PATH, such as helper=helper.wasm"))
}

fn parse_limit(flag: &str) -> Result<(Limit, String)> {
    let (name, text) = flag
        .split_once('=')
        .context("expected NAME=VALUE, such as guests=64")?;
    Ok((name.trim().parse()?, text.to_owned()))
}
