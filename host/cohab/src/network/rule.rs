//! One network rule: how it is written, and what it matches.

use std::fmt;
use std::net::IpAddr;

use ipnet::{IpNet, Ipv4Net};

use super::address::is_public;
use super::target::{Flaw, Host, LOCALHOST, Origin, Scheme, split_port};
use crate::error::{Error, Result, excerpt};

/// A rule in normal form, which is also how it displays.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub scheme: Option<Scheme>,
    pub hosts: Hosts,
    pub port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Hosts {
    Any,
    One(Host),
    /// Every name below this one.
    Below(String),
    /// More than one address.
    Range(IpNet),
}

impl Rule {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_trimmed(text.trim()).map_err(|flaw| malformed(text, flaw))
    }

    fn parse_trimmed(text: &str) -> Result<Self, Flaw> {
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(Scheme::parse(scheme)?), rest),
            None => (None, text),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if rest.is_empty() {
            return Err("it gives no host");
        }
        let (hosts, port) = match rest.split_once('/') {
            Some((base, prefix)) if scheme.is_none() && is_prefix_length(prefix) => {
                (Hosts::parse_range(base, prefix)?, None)
            }
            None if !rest.contains(['?', '#']) => {
                let (hosts, port) = split_port(rest)?;
                (Hosts::parse(hosts)?, port)
            }
            _ => return Err(HAS_PATH),
        };
        if matches!(hosts, Hosts::One(Host::Address(address)) if address.is_unspecified()) {
            return Err("that address is no destination; write localhost for this machine");
        }
        let port = port.or(scheme.map(Scheme::default_port));
        Ok(Self {
            scheme,
            hosts,
            port,
        })
    }

    /// Whether this rule, as an allow rule, applies to sockets (no scheme) or to HTTP. With no
    /// `port`, any one port will do.
    pub fn applies(&self, scheme: Option<Scheme>, port: Option<u16>) -> bool {
        (self.scheme.is_none() || self.scheme == scheme)
            && (self.port.is_none() || port.is_none() || self.port == port)
    }

    pub fn admits(&self, origin: &Origin) -> bool {
        self.applies(Some(origin.scheme), Some(origin.port)) && self.hosts.admit(&origin.host)
    }

    /// The port, if the rule gives one and names a loopback address.
    pub fn loopback_port(&self) -> Option<u16> {
        self.port.filter(|_| self.hosts.include_loopback())
    }
}

const HAS_PATH: Flaw = "it has a path, and paths are not enforced; give only the host";

fn is_prefix_length(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

pub(super) fn malformed(text: &str, flaw: Flaw) -> Error {
    let text = excerpt(text);
    Error::Invalid(format!("the network rule {text:?} is malformed: {flaw}"))
}

impl Hosts {
    fn parse(text: &str) -> Result<Self, Flaw> {
        if text == "*" {
            return Ok(Self::Any);
        }
        let parent = text.strip_prefix("*.");
        if parent.unwrap_or(text).contains('*') {
            return Err("`*` stands alone or as the first label, as in *.example.com");
        }
        match parent.map(Host::parse).transpose()? {
            Some(Host::Name(parent)) => Ok(Self::Below(parent)),
            Some(Host::Address(_)) => Err("`*.` needs a name; write a range as 10.0.0.0/8"),
            None => Host::parse(text).map(Self::One),
        }
    }

    fn parse_range(base: &str, prefix: &str) -> Result<Self, Flaw> {
        const BAD_PREFIX: Flaw = "a range ends in a prefix length of up to 32, or 128 for IPv6";
        let bare = base.strip_prefix('[').and_then(|b| b.strip_suffix(']'));
        let base: IpAddr = bare.unwrap_or(base).parse().map_err(|_| HAS_PATH)?;
        let prefix: u8 = prefix.parse().map_err(|_| BAD_PREFIX)?;
        let mut range = IpNet::new(base, prefix).map_err(|_| BAD_PREFIX)?.trunc();
        if let IpAddr::V6(base) = range.addr()
            && let Some(mapped) = base.to_ipv4_mapped()
        {
            // The IPv4-mapped marker ends at bit 96 and survived truncation, so `prefix` is at
            // least 96.
            range = Ipv4Net::new_assert(mapped, prefix - 96).into();
        }
        Ok(if range.prefix_len() == range.max_prefix_len() {
            Self::One(Host::Address(range.addr()))
        } else {
            Self::Range(range)
        })
    }

    pub fn is_by_name(&self) -> bool {
        matches!(self, Self::One(Host::Name(_)) | Self::Below(_))
    }

    /// Whether these hosts explicitly include a loopback address.
    pub fn include_loopback(&self) -> bool {
        let gives = |address: IpAddr| self.give(address);
        match self {
            Self::One(host) => host.is_loopback(),
            Self::Range(range) if range.addr().is_loopback() => true,
            _ => Host::localhost()
                .loopback_addresses()
                .into_iter()
                .any(gives),
        }
    }

    pub fn include_name(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::One(Host::Name(own)) => own == name,
            Self::Below(parent) => name
                .strip_suffix(parent.as_str())
                .is_some_and(|child| child.ends_with('.')),
            Self::One(Host::Address(_)) | Self::Range(_) => false,
        }
    }

    /// Whether these hosts explicitly include `address`, as they must to allow one that is not
    /// public.
    pub fn give(&self, address: IpAddr) -> bool {
        match self {
            Self::One(Host::Address(own)) => *own == address,
            Self::Range(range) => range.contains(&address),
            Self::One(Host::Name(name)) => name == LOCALHOST && address.is_loopback(),
            Self::Any | Self::Below(_) => false,
        }
    }

    /// Whether an allow rule with these hosts matches `host`.
    pub fn admit(&self, host: &Host) -> bool {
        match host {
            Host::Name(name) => self.include_name(name),
            Host::Address(ip) => self.give(*ip) || (*self == Self::Any && is_public(*ip)),
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(scheme) = self.scheme {
            write!(f, "{}://", scheme.name())?;
        }
        match &self.hosts {
            Hosts::Any => f.write_str("*")?,
            Hosts::One(host) => host.fmt(f)?,
            Hosts::Below(parent) => write!(f, "*.{parent}")?,
            Hosts::Range(range) => range.fmt(f)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}
