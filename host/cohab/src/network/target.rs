//! Destinations, in the one spelling that rules, events, `Host` headers and TLS all use.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use idna::uts46::{AsciiDenyList, DnsLength, Hyphens, Uts46};

pub(super) const LOCALHOST: &str = "localhost";

/// Room for the longest DNS name, written in any script.
const MAX_HOST_BYTES: usize = 1024;

/// What is wrong with a piece of text, to be put after the text itself.
pub(super) type Flaw = &'static str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    Http,
    Https,
}

impl Scheme {
    pub fn parse(text: &str) -> Result<Self, Flaw> {
        [Self::Http, Self::Https]
            .into_iter()
            .find(|scheme| text.eq_ignore_ascii_case(scheme.name()))
            .ok_or("the scheme must be http or https; leave it out to cover sockets too")
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
        }
    }

    pub fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Host {
    /// Lowercase ASCII, with no trailing dot.
    Name(String),
    /// Never IPv4-mapped.
    Address(IpAddr),
}

impl Host {
    pub fn address(address: IpAddr) -> Self {
        Self::Address(address.to_canonical())
    }

    pub fn localhost() -> Self {
        Self::Name(LOCALHOST.to_owned())
    }

    /// Whether it is `localhost` or a loopback address. No other name counts, whatever it resolves
    /// to.
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == LOCALHOST,
            Self::Address(address) => address.is_loopback(),
        }
    }

    /// The addresses of a host that `is_loopback`. They are fixed, and never come from a name
    /// server.
    pub fn loopback_addresses(&self) -> Vec<IpAddr> {
        match self {
            Self::Name(_) => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            Self::Address(address) => vec![*address],
        }
    }

    pub fn parse(text: &str) -> Result<Self, Flaw> {
        const MALFORMED: Flaw = "the host is neither a name nor an IP address";
        if let Some(inner) = text.strip_prefix('[').and_then(|t| t.strip_suffix(']')) {
            let address: Ipv6Addr = inner.parse().map_err(|_| MALFORMED)?;
            return Ok(Self::address(address.into()));
        }
        if let Ok(address) = text.parse() {
            return Ok(Self::address(address));
        }
        if text.len() > MAX_HOST_BYTES {
            return Err(MALFORMED);
        }
        // Not `STD3`, which refuses the underscores that real service names have.
        let punctuation = const { AsciiDenyList::new(true, "!\"#$%&'()*+,/:;<=>?@[\\]^`{|}~") };
        let length = DnsLength::VerifyAllowRootDot;
        let ascii = Uts46::new().to_ascii(text.as_bytes(), punctuation, Hyphens::Allow, length);
        let ascii = ascii.map_err(|_| MALFORMED)?;
        let name = ascii.strip_suffix('.').unwrap_or(&ascii);

        // Resolvers read `127.1` and `0x7f000001` as addresses, so these cannot be names.
        let last = name.rsplit('.').next().unwrap_or(name);
        let is_number = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => last.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if is_number {
            return name.parse().map(Self::address).map_err(|_| MALFORMED);
        }
        Ok(Self::Name(name.to_owned()))
    }

    /// Parses `host[:port]`.
    pub fn parse_with_port(text: &str) -> Result<(Self, Option<u16>), Flaw> {
        let (host, port) = split_port(text)?;
        Ok((Self::parse(host)?, port))
    }
}

pub(super) fn split_port(text: &str) -> Result<(&str, Option<u16>), Flaw> {
    match text.rsplit_once(':') {
        // In an IPv6 address without brackets, every colon is part of the address, so there is no
        // port.
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            let digits = port.bytes().all(|byte| byte.is_ascii_digit());
            let port = port.parse().ok().filter(|port| digits && *port != 0);
            let port = port.ok_or("the port must be a number from 1 to 65535")?;
            Ok((host, Some(port)))
        }
        _ => Ok((text, None)),
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => address.fmt(f),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

/// Where an HTTP request goes. It displays as the narrowest rule that matches it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Origin {
    pub scheme: Scheme,
    pub host: Host,
    pub port: u16,
}

impl Origin {
    pub fn of(uri: &http::Uri) -> Option<Self> {
        let scheme = Scheme::parse(uri.scheme_str()?).ok()?;
        let (host, port) = Host::parse_with_port(uri.authority()?.as_str()).ok()?;
        let port = port.unwrap_or(scheme.default_port());
        Some(Self { scheme, host, port })
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> String {
        if self.port == self.scheme.default_port() {
            self.host.to_string()
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", self.scheme.name(), self.authority())
    }
}
