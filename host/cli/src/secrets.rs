//! Where secrets get their values.

use std::env::{self, VarError};

use anyhow::{Result, bail};

/// The value of the host's variable `name`. No error shows it.
pub fn from_environment(name: &str) -> Result<String> {
    match env::var(name) {
        Ok(value) if value.is_empty() => bail!("the secret {name} is empty: set that variable"),
        Ok(value) => Ok(value),
        Err(VarError::NotPresent) => bail!("the secret {name} is not set: set that variable"),
        Err(VarError::NotUnicode(_)) => bail!("the secret {name} is not UTF-8"),
    }
}
