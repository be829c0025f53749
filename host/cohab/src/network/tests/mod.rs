//! What cannot be tested against real servers: addresses that tests must never dial, a resolver
//! that changes its mind, and the gate's races.

mod decisions;
mod dialer;
mod gate;
mod properties;

use super::Policy;
use super::target::Origin;

/// Rules are separated by spaces.
fn policy(allow: &str, block: &str) -> Policy {
    Policy::new(allow.split_whitespace(), block.split_whitespace()).unwrap()
}

fn origin(url: &str) -> Origin {
    Origin::of(&url.parse().unwrap()).unwrap()
}
