//! What running a task takes, worked out from its settings and its files before anything runs.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use cohab::{Limit, LimitsSpec, Policy};
use cohab_images::Source;

use super::artifacts::Artifact;
use super::config::{
    self, Collect, Config, EnvironmentMode, Healthcheck, NetworkMode, Number, User, Variables,
};
use crate::team::{HarborSettings, Team};
use crate::text::excerpt;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// The reason why a task that Harbor could run is not run here.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Skip(pub String);

pub type Pairs = Vec<(String, String)>;

#[derive(Debug)]
pub struct Plan {
    pub environment: Environment,
    pub agent: Phase,
    /// How long the agent has, if the task says.
    pub agent_timeout: Option<Duration>,
    pub collect: Vec<Collect>,
    pub artifacts: Vec<Artifact>,
    /// The verifier's environment, unless it runs in the agent's.
    pub separate: Option<Environment>,
    pub verifier: Phase,
    pub verifier_timeout: Duration,
    /// The directory of the tests. None if the verifier's image holds them.
    pub tests: Option<PathBuf>,
    /// The directory of the solution, if that runs in place of the team.
    pub solution: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Environment {
    pub prebuilt: Option<Source>,
    /// The directory that holds its Dockerfile. It has this, a prebuilt image, or both.
    pub context: Option<PathBuf>,
    /// A directory that is copied into the working directory.
    pub files: Option<PathBuf>,
    pub build_timeout: Duration,
    pub limits: Vec<(Limit, String)>,
    pub allow: Vec<String>,
    pub env: Pairs,
    pub workdir: Option<String>,
    pub healthcheck: Option<Healthcheck>,
}

#[derive(Debug)]
pub struct Phase {
    pub allow: Vec<String>,
    pub user: Option<String>,
    pub env: Pairs,
}

pub struct Planner<'a> {
    pub team: &'a Team,
    pub settings: &'a HarborSettings,
    pub directory: &'a Path,
}

impl Planner<'_> {
    /// # Errors
    /// A [`Skip`], or a mistake in the task.
    pub fn plan(&self, config: &Config) -> Result<Plan> {
        if let Some(key) = config.unsupported() {
            bail!(Skip(format!("`{key}` is not supported")));
        }
        let (agent, verifier) = (&config.agent, &config.verifier);
        let own = &config.environment;
        let environment = self.environment(own, own.docker_image.as_deref(), "environment")?;
        let (separate, has_own_tests) = self.separate(config)?;
        let solution = self.settings.oracle.then(|| self.solution()).transpose()?;
        let agent_allow = self.allow(agent.network_mode, &agent.allowed_hosts);
        let verifier_allow = self.allow(verifier.network_mode, &verifier.allowed_hosts);
        let verifier_baseline = &separate.as_ref().unwrap_or(&environment).allow;
        Ok(Plan {
            agent: Phase {
                allow: agent_allow?.unwrap_or_else(|| environment.allow.clone()),
                user: agent.user.as_ref().map(User::name),
                env: match solution {
                    Some(_) => self.variables(&config.solution.env)?,
                    None => Vec::new(),
                },
            },
            agent_timeout: agent.timeout_sec.map(|it| it.0),
            collect: verifier.collect.clone(),
            artifacts: Artifact::all(&config.artifacts)?,
            verifier: Phase {
                allow: verifier_allow?.unwrap_or_else(|| verifier_baseline.clone()),
                user: verifier.user.as_ref().map(User::name),
                env: self.variables(&verifier.env)?,
            },
            verifier_timeout: verifier.timeout_sec.map_or(DEFAULT_TIMEOUT, |it| it.0),
            tests: (!has_own_tests)
                .then(|| self.scripts("tests", "test.sh"))
                .transpose()?,
            environment,
            separate,
            solution,
        })
    }

    /// The verifier's own environment if it has one, and whether its image holds the tests.
    fn separate(&self, config: &Config) -> Result<(Option<Environment>, bool)> {
        let written = match (
            config.verifier.environment_mode,
            &config.verifier.environment,
        ) {
            (Some(EnvironmentMode::Shared), Some(_)) => {
                bail!("[verifier.environment] needs environment_mode = \"separate\"")
            }
            (Some(EnvironmentMode::Shared) | None, None) => return Ok((None, false)),
            (_, own) => own.as_ref(),
        };
        let image = written.and_then(|it| it.docker_image.as_deref());
        let settings = written.unwrap_or(&config.environment);
        let defines = |name| self.directory.join("tests").join(name).is_file();
        if image.is_none() && !defines("Dockerfile") && !defines("docker-compose.yaml") {
            let image = config.environment.docker_image.as_deref();
            return Ok((
                Some(self.environment(settings, image, "environment")?),
                false,
            ));
        }
        let mut environment = self.environment(settings, image, "tests")?;
        environment.files = None;
        Ok((Some(environment), true))
    }

    fn environment(
        &self,
        written: &config::Environment,
        image: Option<&str>,
        name: &str,
    ) -> Result<Environment> {
        let directory = self.directory.join(name);
        if directory.join("docker-compose.yaml").exists() {
            bail!(Skip("`docker-compose.yaml` is not supported".into()));
        }
        let image = image.filter(|image| !image.is_empty());
        let prebuilt = image.map(|image| Source::parse_confined(image, self.team.base()));
        let context = directory
            .join("Dockerfile")
            .exists()
            .then(|| directory.clone());
        ensure!(
            prebuilt.is_some() || context.is_some(),
            "there is neither {name}/Dockerfile nor a `docker_image`"
        );
        let mode = written
            .network_mode
            .unwrap_or(match written.allow_internet {
                Some(false) => NetworkMode::NoNetwork,
                _ => NetworkMode::Public,
            });
        Ok(Environment {
            prebuilt: prebuilt.transpose().context("docker_image")?,
            files: (context.is_none() && directory.is_dir()).then_some(directory),
            context,
            build_timeout: written.build_timeout_sec.map_or(DEFAULT_TIMEOUT, |it| it.0),
            limits: limits(written)?,
            allow: self
                .allow(Some(mode), &written.allowed_hosts)?
                .unwrap_or_default(),
            env: self.variables(&written.env)?,
            workdir: written.workdir.clone().filter(|dir| !dir.is_empty()),
            healthcheck: written.healthcheck.clone(),
        })
    }

    fn solution(&self) -> Result<PathBuf> {
        if !self.directory.join("solution/solve.sh").exists() {
            bail!(Skip("there is no solution/solve.sh".into()));
        }
        self.scripts("solution", "solve.sh")
    }

    /// A directory that is copied into the sandbox, to run one of its scripts.
    fn scripts(&self, name: &str, script: &str) -> Result<PathBuf> {
        let directory = self.directory.join(name);
        ensure!(
            directory.join(script).is_file(),
            "there is no {name}/{script}"
        );
        let mut files = walkdir::WalkDir::new(&directory).into_iter().flatten();
        if files.any(|file| file.file_name() == ".harborignore") {
            bail!(Skip("`.harborignore` is not supported".into()));
        }
        Ok(directory)
    }

    /// The task's rules and the team's, normalised. None if the table sets no mode.
    fn allow(
        &self,
        mode: Option<NetworkMode>,
        hosts: &Option<Vec<String>>,
    ) -> Result<Option<Vec<String>>> {
        let hosts = hosts.as_deref().unwrap_or_default();
        ensure!(
            hosts.is_empty() || mode == Some(NetworkMode::Allowlist),
            "`allowed_hosts` needs network_mode = \"allowlist\""
        );
        let Some(mode) = mode else {
            return Ok(None);
        };
        let teams = Policy::new(&self.team.network().allow, &[])?.allow();
        let mut rules = teams.clone();
        rules.extend((mode == NetworkMode::Public).then(|| "*".to_owned()));
        for host in hosts {
            rules.extend(rule(host, &teams).context("allowed_hosts")?);
        }
        Ok(Some(Policy::new(rules, Vec::new())?.allow()))
    }

    /// A value that is `${NAME}` or `${NAME:-default}` stands for one that the user has given.
    fn variables(&self, written: &Variables) -> Result<Pairs> {
        let resolve = |(key, value): (&String, &String)| {
            let inside = value.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
            let (name, default) = match inside.map(|it| it.split_once(":-").ok_or(it)) {
                Some(Ok((name, default))) => (name, Some(default)),
                Some(Err(name)) => (name, None),
                None => ("", None),
            };
            if name.is_empty() || name.contains([':', '}']) {
                return Ok((key.clone(), value.clone()));
            }
            match self
                .settings
                .variables
                .get(name)
                .map(String::as_str)
                .or(default)
            {
                Some(value) => Ok((key.clone(), value.to_owned())),
                None => bail!(Skip(format!("it needs --task-env {}", excerpt(name, 80)))),
            }
        };
        written.iter().map(resolve).collect()
    }
}

/// The rule for one of `allowed_hosts`. A rule that gives an address can open the host's own
/// network, which only the team may do.
fn rule(host: &str, teams: &[String]) -> Result<Option<String>> {
    let host = host.trim();
    let address = |text: &str| {
        let address = text.split('/').next().unwrap_or_default();
        address.trim_matches(['[', ']']).parse::<IpAddr>().ok()
    };
    let is_name = |name: &str| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "-.".contains(c))
    };
    ensure!(
        address(host).is_some() || is_name(host.strip_prefix("*.").unwrap_or(host)),
        "{:?} is not a host's name, an address or a range",
        excerpt(host, 80)
    );
    let rule = Policy::new([host], [])?.allow().concat();
    match address(&rule) {
        // In a container these mean the container, and the sandbox's own loopback needs no rule.
        None if rule.rsplit('.').next() == Some("localhost") => Ok(None),
        Some(address) if address.is_loopback() => Ok(None),
        Some(_) if !teams.contains(&rule) => {
            bail!(Skip(format!(
                "it needs {rule} in the team's `network.allow`"
            )))
        }
        _ => Ok(Some(rule)),
    }
}

fn limits(written: &config::Environment) -> Result<Vec<(Limit, String)>> {
    let memory = mebibytes("memory", written.memory_mb, written.memory.as_deref())?;
    let storage = mebibytes("storage", written.storage_mb, written.storage.as_deref())?;
    let sizes = [
        (Limit::Memory, memory),
        (Limit::TotalMemory, memory),
        (Limit::Disk, storage),
    ];
    let sizes = sizes.into_iter();
    let mut limits: Vec<_> = sizes
        .filter_map(|(limit, size)| Some((limit, format!("{}MiB", size?))))
        .collect();
    if let Some(Number(cpus)) = written.cpus {
        limits.push((Limit::Cpus, cpus.ceil().to_string()));
    }
    for (limit, text) in &limits {
        LimitsSpec::default().set(*limit, text)?;
    }
    Ok(limits)
}

fn mebibytes(key: &str, number: Option<Number>, older: Option<&str>) -> Result<Option<f64>> {
    let number = number.map(|number| number.0);
    let Some(text) = older.map(|text| text.trim().to_uppercase()) else {
        return Ok(number);
    };
    let mut units = [('G', 1024.0), ('M', 1.0), ('K', 1.0 / 1024.0)].into_iter();
    let size = units.find_map(|(unit, factor)| {
        let count: f64 = text.strip_suffix(unit)?.trim().parse().ok()?;
        Some((count * factor).trunc())
    });
    let size = size.with_context(|| format!("`{key}` is not a size such as 2G or 512M"))?;
    ensure!(
        number.is_none_or(|number| number == size),
        "`{key}` and `{key}_mb` disagree"
    );
    Ok(Some(size))
}
