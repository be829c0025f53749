//! What guests may spend.

mod budget;
mod settings;

pub(crate) use budget::{Allowance, Budget, Charge};
pub use settings::{Limit, Limits};
