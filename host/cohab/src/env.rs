//! A guest's variables (invariant 1).

use indexmap::IndexMap;

use crate::error::{Error, Result, excerpt};

/// Variables, in the order that they were first set.
pub(crate) type Env = IndexMap<String, String>;

/// Refuses names and values that a guest would misread, such as a name with `=` in it.
pub(crate) fn check_variables(env: &Env) -> Result<()> {
    let is_malformed = |(key, value): &(&String, &String)| {
        key.is_empty() || key.contains(['=', '\0']) || value.contains('\0')
    };
    env.iter().find(is_malformed).map_or(Ok(()), |(key, _)| {
        let key = excerpt(key);
        Err(Error::Invalid(format!(
            "the variable {key:?} needs a name without `=`, and no NUL in its name or value"
        )))
    })
}
