//! Where secrets get their values.

use std::env::{self, VarError};

use cohab::SecretSpec;

use crate::error::{Error, ErrorKind, Result};

/// Gives `secret` the value of the host's variable of its name.
///
/// # Errors
/// If that is unset, empty or not UTF-8. No error shows the value.
pub fn read_secret(secret: &mut SecretSpec) -> Result<()> {
    let flaw = match env::var(&secret.name) {
        Ok(value) if value.is_empty() => "is empty: set that variable",
        Ok(value) => {
            secret.set_value(value);
            return Ok(());
        }
        Err(VarError::NotPresent) => "is not set: set that variable",
        Err(VarError::NotUnicode(_)) => "is not UTF-8",
    };
    let message = format!("the secret {} {flaw}", secret.name);
    Err(Error::new(ErrorKind::Other, message))
}
