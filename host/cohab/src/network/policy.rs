//! A sandbox's rules, and the decisions that follow from them. Nothing here does I/O.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use super::address::{final_hop, is_public};
use super::rule::{Hosts, Rule, malformed};
use super::target::{Host, LOCALHOST, Origin, Scheme};
use crate::error::Result;

/// Which destinations a sandbox's guests may reach. The default is none.
///
/// Two policies are equal if their rules are, after normalising. Rules are never merged, so
/// policies that allow the same destinations may still differ.
///
/// ```
/// use cohab::Policy;
///
/// let policy = Policy::new(["HTTPS://Example.com/", "*.example.org"], ["ads.example.org"])?;
/// assert_eq!(policy.allow(), ["*.example.org", "https://example.com:443"]);
/// assert!(policy.is_restricted());
/// assert!(Policy::new(["example.com/v1"], []).is_err());
/// # Ok::<(), cohab::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Policy {
    pub(super) allow: Vec<Rule>,
    pub(super) block: Vec<Rule>,
}

/// Why the policy said no.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Denial {
    pub reason: String,
    /// The allow rule that would let it through, if any would.
    pub rule: Option<String>,
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        match &self.rule {
            Some(rule) => write!(
                f,
                "; the sandbox's owner can allow it with --allow '{rule}'"
            ),
            None => Ok(()),
        }
    }
}

pub(super) type Verdict = Result<(), Denial>;

impl Denial {
    pub fn outright(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            rule: None,
        }
    }

    fn lacking(rule: &dyn fmt::Display, reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            rule: Some(rule.to_string()),
        }
    }
}

impl Policy {
    /// Parses and normalises the rules: `[scheme://]host[:port]`, a CIDR range, or `*`.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) quotes the first malformed rule.
    pub fn new<S: AsRef<str>>(
        allow: impl IntoIterator<Item = S>,
        block: impl IntoIterator<Item = S>,
    ) -> Result<Self> {
        let block_rule = |text: &str| match Rule::parse(text)? {
            rule if rule.scheme.is_none() => Ok(rule),
            _ => Err(malformed(text, "a block rule takes no scheme")),
        };
        Ok(Self {
            allow: normalise(allow.into_iter().map(|text| Rule::parse(text.as_ref())))?,
            block: normalise(block.into_iter().map(|text| block_rule(text.as_ref())))?,
        })
    }

    /// The allow rules, normalised and sorted.
    pub fn allow(&self) -> Vec<String> {
        self.allow.iter().map(Rule::to_string).collect()
    }

    /// The block rules, normalised and sorted.
    pub fn block(&self) -> Vec<String> {
        self.block.iter().map(Rule::to_string).collect()
    }

    /// True unless the policy is `allow = ["*"]` with nothing blocked.
    pub fn is_restricted(&self) -> bool {
        let everything = Rule {
            scheme: None,
            hosts: Hosts::Any,
            port: None,
        };
        self.allow != [everything] || !self.block.is_empty()
    }

    /// May an HTTP request go to `origin`? The addresses of a name must pass `check_answer` too.
    pub(super) fn check_request(&self, origin: &Origin) -> Verdict {
        self.check_unblocked(&origin.host, Some(origin.port))?;
        if self.allow.iter().any(|rule| rule.admits(origin)) {
            return Ok(());
        }
        Err(Denial::lacking(origin, self.why_not(&origin.host)))
    }

    /// May a guest look up `name`, for a socket?
    pub(super) fn check_lookup(&self, name: &str) -> Verdict {
        let host = Host::Name(name.to_owned());
        self.check_unblocked(&host, None)?;
        if self.socket_rules(None).any(|rule| rule.hosts.admit(&host)) {
            return Ok(());
        }
        Err(Denial::lacking(&name, self.why_no_socket(&host, None)))
    }

    /// May the allowed `name` lead to `address`? A lookup for a socket has no scheme or port.
    pub(super) fn check_answer(
        &self,
        name: &str,
        address: IpAddr,
        scheme: Option<Scheme>,
        port: Option<u16>,
    ) -> Verdict {
        let address = address.to_canonical();
        self.check_unblocked(&Host::Address(address), port)?;
        let gives = |rule: &Rule| rule.applies(scheme, port) && rule.hosts.give(address);
        if is_public(address) || self.allow.iter().any(gives) {
            return Ok(());
        }
        let hosts = Hosts::One(match name {
            LOCALHOST => Host::Name(name.to_owned()),
            _ => Host::Address(address),
        });
        let rule = Rule {
            scheme,
            hosts,
            port,
        };
        let reason = format!("{name} resolves to {address}, which is not a public address");
        Err(Denial::lacking(&rule, reason))
    }

    /// May a socket reach `peer`, which the sandbox got by resolving `names`?
    pub(super) fn check_socket(&self, peer: SocketAddr, names: &[&str]) -> Verdict {
        let host = Host::address(peer.ip());
        let port = Some(peer.port());
        self.check_unblocked(&host, port)?;
        for name in names {
            self.check_unblocked(&Host::Name((*name).to_owned()), port)?;
        }
        let names = if is_public(peer.ip()) { names } else { &[] };
        let admits = |rule: &Rule| {
            rule.hosts.admit(&host) || names.iter().any(|name| rule.hosts.include_name(name))
        };
        if self.socket_rules(port).any(admits) {
            return Ok(());
        }
        let rule = match names.first() {
            Some(name) => format!("{name}:{}", peer.port()),
            None => format!("{host}:{}", peer.port()),
        };
        Err(Denial::lacking(&rule, self.why_no_socket(&host, port)))
    }

    /// May a socket reach `host`, which the guest leaves to the host to resolve? The addresses of a
    /// name must pass `check_answer` too.
    pub(super) fn check_tunnel(&self, host: &Host, port: u16) -> Verdict {
        self.check_unblocked(host, Some(port))?;
        if self
            .socket_rules(Some(port))
            .any(|rule| rule.hosts.admit(host))
        {
            return Ok(());
        }
        // On these ports the client most likely speaks HTTP, for which a narrower rule will do.
        let rule = match port {
            80 => format!("http://{host}"),
            443 => format!("https://{host}"),
            _ => format!("{host}:{port}"),
        };
        Err(Denial::lacking(&rule, self.why_no_socket(host, Some(port))))
    }

    pub(super) fn allows_sockets(&self) -> bool {
        self.socket_rules(None).next().is_some()
    }

    /// Whether a rule with no port leads to the host's own loopback.
    pub(super) fn allows_any_loopback_port(&self) -> bool {
        (self.allow.iter()).any(|rule| rule.port.is_none() && rule.hosts.include_loopback())
    }

    fn socket_rules(&self, port: Option<u16>) -> impl Iterator<Item = &Rule> {
        // If any name is blocked, `*` allows no sockets, as one could dial that name's address.
        let blocks_names = self.block.iter().any(|rule| rule.hosts.is_by_name());
        self.allow.iter().filter(move |rule| {
            rule.applies(None, port) && !(blocks_names && rule.hosts == Hosts::Any)
        })
    }

    /// With no `port`, only a rule that blocks every port counts.
    fn check_unblocked(&self, host: &Host, port: Option<u16>) -> Verdict {
        // The system connects an unspecified address to loopback, which would bypass a block rule.
        if matches!(host, Host::Address(address) if address.is_unspecified()) {
            return Err(Denial::outright(format!("{host} is no destination")));
        }
        let covers = |hosts: &Hosts| match *host {
            Host::Name(ref name) => hosts.include_name(name),
            Host::Address(ip) => {
                *hosts == Hosts::Any || hosts.give(ip) || hosts.give(final_hop(ip))
            }
        };
        let blocks =
            |rule: &&Rule| (rule.port.is_none() || rule.port == port) && covers(&rule.hosts);
        match self.block.iter().find(blocks) {
            Some(rule) => Err(Denial::outright(format!("the rule {rule} blocks it"))),
            None => Ok(()),
        }
    }

    fn why_not(&self, host: &Host) -> &'static str {
        let has_wildcard = self.allow.iter().any(|rule| rule.hosts == Hosts::Any);
        match host {
            _ if self.allow.is_empty() => "the sandbox has no network",
            Host::Address(ip) if has_wildcard && !is_public(*ip) => {
                "`*` reaches public addresses only"
            }
            _ => "no rule allows it",
        }
    }

    fn why_no_socket(&self, host: &Host, port: Option<u16>) -> &'static str {
        let near = |rule: &&Rule| rule.applies(rule.scheme, port) && rule.hosts.admit(host);
        match self.allow.iter().find(near) {
            Some(rule) if rule.scheme.is_some() => "a rule with a scheme covers HTTP only",
            Some(_) => "once a name is blocked, `*` covers HTTP only",
            None => self.why_not(host),
        }
    }
}

fn normalise(rules: impl Iterator<Item = Result<Rule>>) -> Result<Vec<Rule>> {
    let mut rules = rules.collect::<Result<Vec<_>>>()?;
    rules.sort_by_cached_key(Rule::to_string);
    rules.dedup();
    Ok(rules)
}

/// As in a team file: `{ allow = ["example.com"], block = [] }`.
impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (allow, block) = (self.allow(), self.block());
        write!(f, "{{ allow = {allow:?}, block = {block:?} }}")
    }
}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Policy {self}")
    }
}
