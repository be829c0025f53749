//! What all the sandboxes of one host may use together.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::budget::Budget;
use super::host_faults::HostFaults;
use crate::limit_name::Limit;

const OUT_OF_GUESTS: &str =
    "the host is full of guests; raise `HostBuilder::max_guests`, and `vm.max_map_count` with it";
const OUT_OF_HANDLES: &str =
    "guests hold their whole share of the process's descriptors; raise it with `ulimit -n`";

pub(crate) struct Capacity {
    guests: Budget,
    handles: Budget,
}

impl Capacity {
    pub fn new(max_guests: u32) -> Self {
        Self {
            guests: Budget::capacity(max_guests.into(), OUT_OF_GUESTS, None),
            handles: Budget::capacity(descriptors() / 4 * 3, OUT_OF_HANDLES, None),
        }
    }

    /// One sandbox may take half, so that it cannot starve the others.
    pub fn handles_for_a_sandbox(&self, faults: &HostFaults) -> Budget {
        let half = self.handles.max() / 2;
        Budget::capacity(half, OUT_OF_HANDLES, Some(&self.handles)).reporting_to(faults)
    }

    pub fn guests_for_a_sandbox(&self, max: u64, faults: &HostFaults) -> Budget {
        Budget::new(Limit::Guests, max, "the sandbox".into(), Some(&self.guests))
            .reporting_to(faults)
    }
}

/// Raises the process's soft limit on descriptors, which is often less than one guest may hold.
fn descriptors() -> u64 {
    const PLENTY: u64 = 1 << 20;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (have, want) = (
        current.unwrap_or(PLENTY),
        maximum.unwrap_or(PLENTY).min(PLENTY),
    );
    let current = Some(want);
    match want > have && setrlimit(Resource::Nofile, Rlimit { current, maximum }).is_ok() {
        true => want,
        false => have,
    }
}
