//! The servers to ask for a reference: its registry's mirrors, then the registry.

use std::path::PathBuf;

use serde::Deserialize;

use crate::error::{Error, Result, quote};
use crate::reference::{DOCKER_HUB, Reference, is_loopback, is_repository, registry_name};

const VARIABLE: &str = "COHAB_MIRRORS";

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// `HOST[:PORT]`
    pub host: String,
    pub repository: String,
    pub tls: bool,
}

impl Endpoint {
    pub fn origin(reference: &Reference) -> Self {
        Self {
            host: reference.registry.clone(),
            repository: reference.repository.clone(),
            tls: !is_loopback(&reference.registry),
        }
    }

    /// Parses `[SCHEME://]HOST[:PORT][/PREFIX]`.
    fn mirror(text: &str, reference: &Reference) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let (host, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let host = registry_name(host)?;
        let tls = match scheme {
            "" => !is_loopback(&host),
            "https" => true,
            "http" => false,
            _ => return None,
        };
        let repository = match prefix.trim_end_matches('/') {
            "" => reference.repository.clone(),
            prefix => format!("{prefix}/{}", reference.repository),
        };
        is_repository(&repository).then_some(Self {
            host,
            repository,
            tls,
        })
    }
}

/// The mirrors for `reference`, from the variable and from the Docker daemon's settings.
pub(crate) fn configured(reference: &Reference) -> Result<Vec<Endpoint>> {
    let variable = std::env::var_os(VARIABLE).unwrap_or_default();
    let rootless = dirs::config_dir().map(|dir| dir.join("docker/daemon.json"));
    let files = rootless
        .into_iter()
        .chain([PathBuf::from("/etc/docker/daemon.json")]);
    let daemon = files.filter_map(|path| std::fs::read(path).ok()).next();
    mirrors(
        reference,
        &variable.to_string_lossy(),
        &daemon.unwrap_or_default(),
    )
}

#[derive(Default, Deserialize)]
struct Daemon {
    #[serde(default, rename = "registry-mirrors")]
    mirrors: Vec<String>,
}

fn mirrors(reference: &Reference, variable: &str, daemon: &[u8]) -> Result<Vec<Endpoint>> {
    let mut endpoints = Vec::new();
    for item in variable
        .split(',')
        .map(str::trim)
        .filter(|it| !it.is_empty())
    {
        let parsed = item.split_once('=').and_then(|(registry, mirror)| {
            Some((
                registry_name(registry)?,
                Endpoint::mirror(mirror, reference)?,
            ))
        });
        let (registry, mirror) = parsed.ok_or_else(|| {
            Error::invalid(format_args!(
                "{VARIABLE} holds {}; expected REGISTRY=[SCHEME://]HOST[:PORT][/PREFIX]",
                quote(item)
            ))
        })?;
        if registry == reference.registry {
            endpoints.push(mirror);
        }
    }
    if reference.registry == DOCKER_HUB {
        // That file is Docker's, so a mistake in it is for Docker to report.
        let daemon: Daemon = serde_json::from_slice(daemon).unwrap_or_default();
        let mirrors = daemon.mirrors.iter();
        endpoints.extend(mirrors.filter_map(|mirror| Endpoint::mirror(mirror, reference)));
    }
    Ok(endpoints)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls(reference: &str, variable: &str) -> Result<Vec<String>> {
        let daemon = br#"{"registry-mirrors": ["https://daemon.example/"], "debug": true}"#;
        let url = |it: Endpoint| {
            let scheme = if it.tls { "https" } else { "http" };
            format!("{scheme}://{}/{}", it.host, it.repository)
        };
        let reference = reference.parse()?;
        let mut endpoints = mirrors(&reference, variable, daemon)?;
        endpoints.push(Endpoint::origin(&reference));
        Ok(endpoints.into_iter().map(url).collect())
    }

    #[test]
    fn mirrors_come_in_order_and_only_for_their_registry() {
        let variable = "docker.io=a.example/hub, r.example=localhost:1,docker.io=http://b.example";
        assert_eq!(
            urls("python", variable).unwrap(),
            [
                "https://a.example/hub/library/python",
                "http://b.example/library/python",
                "https://daemon.example/library/python",
                "https://docker.io/library/python",
            ]
        );
        assert_eq!(
            urls("r.example/app", variable).unwrap(),
            ["http://localhost:1/app", "https://r.example/app"]
        );
    }

    #[test]
    fn a_malformed_mirror_is_refused() {
        for variable in ["a.example", "docker.io=", "docker.io=ftp://a", "a=b/C"] {
            let error = urls("python", variable).unwrap_err();
            assert!(error.to_string().contains(VARIABLE), "{error}");
        }
    }
}
