//! What guests may spend.

mod budget;
mod capacity;
mod host_faults;
mod settings;

pub(crate) use budget::{Allowance, Budget, Charge};
pub(crate) use capacity::Capacity;
pub(crate) use host_faults::HostFaults;
pub use settings::Limits;

pub use crate::limit_name::Limit;
