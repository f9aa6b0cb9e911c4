//! Where a user's URL may lead. The operator lists hosts, and a host must be at a public address unless its
//! network is listed too, because whoever controls a name can point it anywhere.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::LazyLock,
};

use ipnet::IpNet;
use url::{Host, Url};

use crate::{
    invalid::{Invalid, quote},
    limits,
};

/// IANA's special-purpose ranges that are not globally reachable, multicast, tunnels that hide another
/// address, and the one public address at which a cloud serves its guests.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 \
        192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 \
        224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split(' ').filter_map(|range| range.parse().ok()).collect()
});

/// By default it allows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostRules {
    patterns: Vec<Pattern>,
    networks: Vec<IpNet>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Pattern {
    Any,
    /// With its leading dot.
    Suffix(String),
    Exactly(Host),
}

impl HostRules {
    /// A host is a name, `*.name`, `*` or an address, which also allows itself. Errors name `allow_hosts` or
    /// `allow_networks`.
    pub fn new(hosts: &[String], networks: &[String]) -> Result<Self, Invalid> {
        let mut rules = Self::default();
        for (index, text) in hosts.iter().enumerate() {
            let pattern = Pattern::read(text.trim()).ok_or_else(|| {
                let problem = format!(
                    "{} is not a host; write a name, `*.name`, `*` or an address, with no scheme or port",
                    quote(text)
                );
                Invalid::new(format!("allow_hosts[{index}]"), problem)
            })?;
            if let Pattern::Exactly(host) = &pattern {
                rules.networks.extend(address_of(host).map(|address| IpNet::from(address.to_canonical())));
            }
            rules.patterns.push(pattern);
        }
        for (index, text) in networks.iter().enumerate() {
            let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
            rules.networks.push(network.map_err(|_| {
                let problem = format!("{} is not a network; write it as in 10.1.0.0/16", quote(text));
                Invalid::new(format!("allow_networks[{index}]"), problem)
            })?);
        }
        Ok(rules)
    }

    /// All that can be checked without a lookup. A name's addresses are for [`Self::may_dial`].
    pub fn check(&self, text: &str) -> Result<Url, String> {
        limits::check_bytes("", text.len(), limits::URL_BYTES).map_err(|long| long.problem)?;
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("is not a URL; start it with https:// or http://")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("has a user or a password; remove them".into());
        }
        let host = match url.host().ok_or("names no host")? {
            Host::Domain(name) => Host::Domain(name.trim_end_matches('.').to_owned()),
            address => address.to_owned(),
        };
        if !self.patterns.iter().any(|pattern| pattern.matches(&host)) {
            return Err(format!(
                "the host {host} is not allowed; the operator lists hosts under `allow_hosts`"
            ));
        }
        match address_of(&host) {
            Some(address) if !self.may_dial(address) => Err(format!(
                "{address} is not public; the operator lists such addresses under `allow_networks`"
            )),
            _ => Ok(url),
        }
    }

    pub fn may_dial(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        is_public(address) || self.networks.iter().any(|network| network.contains(&address))
    }
}

impl Pattern {
    fn read(text: &str) -> Option<Self> {
        let host = |text: &str| match text.parse() {
            Ok(IpAddr::V6(address)) => Some(Host::Ipv6(address)),
            _ => Host::parse(text.trim_end_matches('.')).ok().filter(|_| !text.contains('*')),
        };
        match text.strip_prefix("*.") {
            _ if text == "*" => Some(Self::Any),
            Some(name) => {
                Some(Self::Suffix(format!(".{}", host(name).filter(|it| address_of(it).is_none())?)))
            }
            None => host(text).map(Self::Exactly),
        }
    }

    fn matches(&self, host: &Host) -> bool {
        match self {
            Self::Any => true,
            Self::Suffix(suffix) => matches!(host, Host::Domain(name) if name.ends_with(suffix)),
            Self::Exactly(wanted) => wanted == host,
        }
    }
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some((*address).into()),
        Host::Ipv6(address) => Some((*address).into()),
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        // NAT64 forwards to the address in its last four bytes.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into())
        }
        // All global unicast is in 2000::/3.
        IpAddr::V6(v6) if v6.segments()[0] >> 13 != 1 => false,
        address => !SPECIAL.iter().any(|range| range.contains(&address)),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
