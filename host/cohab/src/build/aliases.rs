//! Names of images in a registry that stand for other images.

use std::collections::HashMap;
use std::sync::OnceLock;

use cohab_images::{Reference, Source};

use crate::error::{Error, Result, excerpt};

const VARIABLE: &str = "COHAB_IMAGE_ALIASES";

/// The image aliases. They are not parsed until an image is needed.
#[derive(Default)]
pub(crate) struct Aliases {
    /// The embedder's aliases, which override those in the environment variable.
    pub given: Vec<(String, String)>,
    parsed: OnceLock<Result<HashMap<Reference, Source>>>,
}

impl Aliases {
    pub(super) fn find(&self, source: &Source) -> Result<Option<Source>> {
        let Source::Registry(name) = source else {
            return Ok(None);
        };
        let parsed = self.parsed.get_or_init(|| self.parse()).as_ref();
        Ok(parsed.map_err(Clone::clone)?.get(name).cloned())
    }

    fn parse(&self) -> Result<HashMap<Reference, Source>> {
        let variable = std::env::var_os(VARIABLE).unwrap_or_default();
        let variable = variable.to_string_lossy();
        let items = variable.split(',').filter(|item| !item.trim().is_empty());
        let from_variable = items.map(|item| {
            let malformed = || Error::Invalid(format!("{:?} is not NAME=IMAGE", excerpt(item)));
            let pair = item.split_once('=').ok_or_else(malformed);
            let parsed = pair.and_then(|(name, image)| parse(name.trim(), image.trim()));
            parsed.map_err(|error| error.within(VARIABLE))
        });
        let given = self.given.iter();
        let given = given.map(|(name, image)| parse(name, image).map_err(|it| it.within("alias")));
        from_variable.chain(given).collect()
    }
}

fn parse(name: &str, image: &str) -> Result<(Reference, Source)> {
    let name = name.parse().map_err(Error::from_store)?;
    Ok((name, image.parse().map_err(Error::from_store)?))
}
