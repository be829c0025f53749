//! Which addresses belong to the public internet.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

const fn v4(a: u8, b: u8, c: u8, prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, 0), prefix)
}

const fn v6(a: u16, b: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix)
}

const RESERVED_V4: [Ipv4Net; 15] = [
    v4(0, 0, 0, 8),       // this network
    v4(10, 0, 0, 8),      // private
    v4(100, 64, 0, 10),   // carrier NAT, and some clouds' metadata
    v4(127, 0, 0, 8),     // loopback
    v4(169, 254, 0, 16),  // link-local, and most clouds' metadata
    v4(172, 16, 0, 12),   // private
    v4(192, 0, 0, 24),    // protocol assignments
    v4(192, 0, 2, 24),    // documentation
    v4(192, 168, 0, 16),  // private
    v4(198, 18, 0, 15),   // benchmarking
    v4(198, 51, 100, 24), // documentation
    v4(203, 0, 113, 24),  // documentation
    v4(224, 0, 0, 4),     // multicast
    v4(240, 0, 0, 4),     // future use and broadcast
    // Azure's host agent, which only looks public.
    Ipv4Net::new_assert(Ipv4Addr::new(168, 63, 129, 16), 32),
];

const GLOBAL_V6: Ipv6Net = v6(0x2000, 0, 3);
const RESERVED_V6: [Ipv6Net; 3] = [
    v6(0x2001, 0, 23),     // protocol assignments, Teredo among them
    v6(0x2001, 0xdb8, 32), // documentation
    v6(0x3fff, 0, 20),     // documentation
];
const NAT64: Ipv6Net = v6(0x64, 0xff9b, 96);
const SIX_TO_FOUR: Ipv6Net = v6(0x2002, 0, 16);

/// Where a packet for `address` ends up: IPv4-mapped, NAT64 and 6to4 addresses lead to IPv4.
pub(super) fn final_hop(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(ip) if NAT64.contains(&ip) => Ipv4Addr::from(ip.to_bits() as u32).into(),
        IpAddr::V6(ip) if SIX_TO_FOUR.contains(&ip) => {
            Ipv4Addr::from((ip.to_bits() >> 80) as u32).into()
        }
        _ => address.to_canonical(),
    }
}

pub(super) fn is_public(address: IpAddr) -> bool {
    match final_hop(address) {
        IpAddr::V4(ip) => !RESERVED_V4.iter().any(|range| range.contains(&ip)),
        IpAddr::V6(ip) => {
            GLOBAL_V6.contains(&ip) && !RESERVED_V6.iter().any(|range| range.contains(&ip))
        }
    }
}
