//! Secrets, and the placeholders that guests hold instead.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use ipnet::IpAdd;

use super::basic_auth;
use super::failure::Failure;
use super::loopback::Peer;
use super::policy::{Denial, Policy, Verdict};
use super::rule::{Hosts, Rule};
use super::target::{Host, Origin, Scheme};
use crate::error::{Error, Result, excerpt};

/// How often one request may use one placeholder, which bounds what the headers can grow to.
const MAX_USES: usize = 16;

/// A secret as its owner gave it.
#[derive(Clone, Debug)]
pub(super) struct SecretSetting {
    pub name: String,
    pub value: Redacted,
    pub rules: Vec<String>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Redacted(pub String);

impl fmt::Debug for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

#[derive(Debug)]
pub(super) struct Secret {
    pub name: String,
    value: Redacted,
    pub rules: Vec<Rule>,
}

impl Secret {
    /// Checks every setting. Those that share a name are one secret, with all their rules.
    pub fn from_settings(settings: &[SecretSetting], policy: &Policy) -> Result<Vec<Arc<Self>>> {
        let mut secrets: Vec<Self> = Vec::new();
        for setting in settings {
            let secret = Self::parse(setting)?;
            match secrets.iter_mut().find(|known| known.name == secret.name) {
                Some(known) if known.value == secret.value => known.rules.extend(secret.rules),
                Some(_) => return Err(unusable(&secret.name, "is given two different values")),
                None => secrets.push(secret),
            }
        }
        secrets
            .iter()
            .try_for_each(|secret| secret.check_reachable(policy))?;
        Ok(secrets.into_iter().map(Arc::new).collect())
    }

    fn parse(SecretSetting { name, value, rules }: &SecretSetting) -> Result<Self> {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(unusable(name, "needs a name that a variable can have"));
        }
        // Trim it, because a key that was read from a file often ends in a newline.
        let value = value.0.trim();
        if value.is_empty() {
            return Err(unusable(name, "is empty"));
        }
        if HeaderValue::from_str(value).is_err() {
            let flaw = "holds a line break or control character, which no HTTP header can carry";
            return Err(unusable(name, flaw));
        }
        Ok(Self {
            name: name.clone(),
            value: Redacted(value.to_owned()),
            rules: rules
                .iter()
                .map(|text| Rule::parse(text))
                .collect::<Result<_>>()?,
        })
    }

    fn check_reachable(&self, policy: &Policy) -> Result<()> {
        let Some(first) = self.rules.first() else {
            return Err(unusable(
                &self.name,
                "has no rule that says where it may go",
            ));
        };
        let mut in_the_clear = false;
        for origin in self.rules.iter().flat_map(|rule| samples(rule, policy)) {
            if policy.check_request(&origin).is_ok() {
                if origin.scheme == Scheme::Https || may_be_loopback(&origin, policy) {
                    return Ok(());
                }
                in_the_clear = true;
            }
        }
        let why = if in_the_clear {
            "it is sent only over TLS or to loopback".to_owned()
        } else {
            format!("the network policy is {policy}; allow it with --allow '{first}'")
        };
        let flaw = format!("can never be sent to {first}: {why}");
        Err(unusable(&self.name, &flaw))
    }
}

fn unusable(name: &str, flaw: &str) -> Error {
    let name = excerpt(name);
    Error::Invalid(format!("the secret {name:?} {flaw}"))
}

fn may_be_loopback(origin: &Origin, policy: &Policy) -> bool {
    let (scheme, port) = (Some(origin.scheme), Some(origin.port));
    match &origin.host {
        Host::Address(address) => address.is_loopback(),
        Host::Name(name) => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
            .into_iter()
            .any(|address| policy.check_answer(name, address, scheme, port).is_ok()),
    }
}

/// Origins that `rule` matches: one from each place where `policy` could decide differently.
fn samples(rule: &Rule, policy: &Policy) -> Vec<Origin> {
    let mut hosts: Vec<_> = (policy.allow.iter().chain([rule]))
        .flat_map(|rule| sample_hosts(&rule.hosts))
        .chain(
            policy
                .block
                .iter()
                .filter_map(|rule| first_after(&rule.hosts)),
        )
        .collect();
    hosts.retain(|host| rule.hosts.admit(host));

    let unblocked = |port: &u16| policy.block.iter().all(|rule| rule.port != Some(*port));
    let mut ports: Vec<_> = policy.allow.iter().filter_map(|rule| rule.port).collect();
    ports.extend(rule.port.or_else(|| (1..=u16::MAX).find(unblocked)));
    ports.sort_unstable();
    ports.dedup();

    let mut origins = Vec::new();
    for scheme in [Scheme::Https, Scheme::Http] {
        for &port in ports
            .iter()
            .filter(|port| rule.applies(Some(scheme), Some(**port)))
        {
            origins.extend(
                hosts
                    .iter()
                    .cloned()
                    .map(|host| Origin { scheme, host, port }),
            );
        }
    }
    origins
}

fn sample_hosts(hosts: &Hosts) -> Vec<Host> {
    // No rule can spell a label of `?`, so only a wildcard matches these names.
    match hosts {
        Hosts::Any => vec![
            Host::Name("?".to_owned()),
            Host::Address(Ipv4Addr::new(1, 0, 0, 0).into()),
            Host::Address(Ipv6Addr::new(0x2000, 0, 0, 0, 0, 0, 0, 0).into()),
        ],
        Hosts::One(host) => vec![host.clone()],
        Hosts::Below(parent) => vec![Host::Name(format!("?.{parent}"))],
        Hosts::Range(range) => [range.network(), range.broadcast()]
            .map(Host::Address)
            .into(),
    }
}

fn first_after(hosts: &Hosts) -> Option<Host> {
    let last = match hosts {
        Hosts::One(Host::Address(address)) => *address,
        Hosts::Range(range) => range.broadcast(),
        _ => return None,
    };
    Some(Host::address(match last {
        IpAddr::V4(last) => last.saturating_add(1).into(),
        IpAddr::V6(last) => last.saturating_add(1).into(),
    }))
}

/// 128 random bits, in characters that need no escaping anywhere.
pub(crate) fn random_token() -> Result<String> {
    let mut random = [0; 16];
    getrandom::fill(&mut random).map_err(|error| {
        let cause = std::io::Error::other(error.to_string());
        Error::io("cannot get random bytes", cause)
    })?;
    Ok(format!("{:032x}", u128::from_ne_bytes(random)))
}

/// The right to use a secret. The placeholder works only for guests that hold this grant.
#[derive(Clone, Debug)]
pub(crate) struct Grant {
    secret: Arc<Secret>,
    placeholder: Arc<str>,
}

impl Grant {
    pub(super) fn new(secret: Arc<Secret>) -> Result<Self> {
        let placeholder = format!("cohab-secret-{}", random_token()?).into();
        Ok(Self {
            secret,
            placeholder,
        })
    }

    pub fn name(&self) -> &str {
        &self.secret.name
    }

    pub fn placeholder(&self) -> &str {
        &self.placeholder
    }

    /// Whether one of the secret's rules matches `origin`.
    pub(super) fn is_for(&self, origin: &Origin) -> bool {
        self.secret.rules.iter().any(|rule| rule.admits(origin))
    }

    pub(super) fn is_used_in(&self, headers: &HeaderMap) -> bool {
        headers.values().any(|value| {
            let credentials = basic_auth::decode(value);
            let text = credentials.as_deref().unwrap_or(value.as_bytes());
            self.find(text).is_some()
        })
    }

    /// May the value go to `origin`, on a connection to `peer`?
    pub(super) fn check(&self, method: &http::Method, origin: &Origin, peer: Peer) -> Verdict {
        let is_loopback = matches!(peer, Peer::Outside(address) if address.is_loopback());
        let why = if !self.is_for(origin) {
            "its rules do not match"
        } else if peer == Peer::Guest {
            "a guest is listening there"
        } else if origin.scheme != Scheme::Https && !is_loopback {
            "it is sent only over TLS or to loopback"
        } else if method.as_str().eq_ignore_ascii_case("TRACE") {
            "the answer to TRACE would hold it"
        } else {
            return Ok(());
        };
        let reason = format!("the secret {} was left out: {why}", self.name());
        Err(Denial::outright(reason))
    }

    /// Puts the value wherever the placeholder stands, inside Basic credentials too.
    pub(super) fn reveal(&self, headers: &mut HeaderMap) -> Result<(), Failure> {
        let mut uses = 0;
        for value in headers.values_mut() {
            let credentials = basic_auth::decode(value);
            let mut rest = credentials.as_deref().unwrap_or(value.as_bytes());
            let mut revealed = Vec::new();
            while let Some(at) = self.find(rest) {
                uses += 1;
                if uses > MAX_USES {
                    return Err(Failure::RequestHeadTooLarge);
                }
                revealed.extend_from_slice(&rest[..at]);
                revealed.extend_from_slice(self.secret.value.0.as_bytes());
                rest = &rest[at + self.placeholder.len()..];
            }
            if !revealed.is_empty() {
                revealed.extend_from_slice(rest);
                if credentials.is_some() {
                    revealed = basic_auth::encode(&revealed);
                }
                *value = HeaderValue::try_from(revealed).map_err(|_| Failure::Protocol)?;
                value.set_sensitive(true);
            }
        }
        Ok(())
    }

    fn find(&self, text: &[u8]) -> Option<usize> {
        let placeholder = self.placeholder.as_bytes();
        text.windows(placeholder.len())
            .position(|window| window == placeholder)
    }
}
