//! The store's calls that take an image out: to an archive, or to a registry.

use std::path::Path;

use super::Store;
use crate::digest::Digest;
use crate::error::{Error, ErrorKind, Result, quote};
use crate::export::Exporter;
use crate::image::Image;
use crate::import::Importer;
use crate::reference::{Reference, Version};
use crate::registry::repository::Repository;
use crate::source::Source;

impl Store {
    /// Writes the image as an OCI archive at `path`. Imported again, it has the same digest.
    ///
    /// A reference must be in the store already, and is recorded in the archive.
    pub async fn save(&self, source: &Source, path: &Path) -> Result<Digest> {
        let (image, name) = (self.without_pulling(source).await?, reference_of(source));
        let path = std::path::absolute(path).map_err(|cause| Error::opening(path, cause))?;
        let label = source.to_string();
        let saving = self.work(&label, move |Importer { layout, job }| {
            Exporter::new(layout, job, &image)?.save(&path, name.as_ref())?;
            Ok(*image.digest())
        });
        let context = |it: Error| it.context(format_args!("cannot save {}", quote(&label)));
        saving.await.map_err(context)
    }

    /// Sends the image to a registry under the tag `to`, and returns a reference that names exactly
    /// what was sent. Pulled again, the image has the same digest.
    pub async fn push(&self, source: &Source, to: &Reference) -> Result<Reference> {
        let label = to.to_string();
        let context = |it: Error| it.context(format_args!("cannot push to {}", quote(&label)));
        if let Version::Digest(_) = to.version {
            return Err(context(Error::invalid("give a tag, and not a digest")));
        }
        let (image, to) = (self.without_pulling(source).await?, to.clone());
        let pushing = self.work(&label, move |Importer { layout, job }| {
            let exporter = Exporter::new(layout, job, &image)?;
            let version = Version::Digest(exporter.push(&Repository::for_pushing(&to, job)?)?);
            Ok(Reference { version, ..to })
        });
        pushing.await.map_err(context)
    }

    /// Finds an image without pulling, so that a mistyped name cannot fetch and pass on a
    /// stranger's.
    async fn without_pulling(&self, source: &Source) -> Result<Image> {
        let Some(name) = reference_of(source).map(|it| it.to_string()) else {
            return self.resolve(source).await;
        };
        self.shared.named(&name, None)?.ok_or_else(|| {
            let message = format_args!("{} is not in the store", quote(&name));
            Error::new(ErrorKind::NotFound, message)
        })
    }
}

fn reference_of(source: &Source) -> Option<Reference> {
    match source {
        Source::Registry(reference) => Some(reference.clone()),
        _ => None,
    }
}
