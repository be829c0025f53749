//! Stores a sandbox's files as an image, at a moment when no guest is writing one.

use std::time::{Duration, Instant};

use cohab_images::{Base, Layer, Reference, Store};

use super::resources::Resources;
use super::sandbox::SandboxState;
use crate::error::{Error, Result};
use crate::files::{FileAccess, Owners};
use crate::native::Image;

/// How long to keep trying for a moment with no writers, and the time between tries.
const PATIENCE: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_millis(20);

impl SandboxState {
    /// Returns the image's digest.
    pub async fn snapshot(&self, name: Option<&str>) -> Result<String> {
        let name = name.map(Reference::for_tag).transpose();
        let name = name.map_err(Error::from_store)?;
        let (access, resources) = self.borrow_resources("snapshot")?;
        let store = self.host.images.store()?;
        if resources.files.guests_can_write(store.path()) {
            return Err(Error::Invalid(format!(
                "guests could write to the image store {}; give them a narrower directory, or move \
                 it with COHAB_STORE",
                store.path().display()
            )));
        }
        let started = Instant::now();
        let layer = loop {
            match write_layer(&resources, &access, store).await {
                Err(Error::Busy { .. }) if started.elapsed() < PATIENCE => {}
                written => break written?,
            }
            tokio::time::sleep(INTERVAL).await;
        };
        drop((resources, access));
        let base = self
            .settings
            .image
            .as_ref()
            .map_or(Base::Nothing, Image::as_base);
        let image = store.snapshot(base, layer, name.as_ref()).await;
        Ok(image.map_err(Error::from_store)?.digest().to_string())
    }

    /// The live guests, and then the jobs that commands have left.
    pub fn live_processes(&self) -> Result<Vec<String>> {
        let (_lease, resources) = self.borrow_resources("live_processes")?;
        let mut names = self.supervisor.live_guests();
        let launchers = resources.native.iter().flat_map(|it| it.jail().with_jobs());
        names.extend(launchers.map(|guest| format!("a job of {guest}")));
        Ok(names)
    }
}

async fn write_layer(resources: &Resources, access: &FileAccess, store: &Store) -> Result<Layer> {
    let Some(native) = &resources.native else {
        return access.write_layer(store.clone(), Owners::None).await;
    };
    let owners = native.image().snapshot_owners(native.jail())?;
    let _paused = native.pause().await?;
    let failed = |cause| Error::Infrastructure(format!("cannot ask the jail: {cause}"));
    let users = native.jail().writers().await.map_err(failed)?;
    if !users.is_empty() {
        return Err(Error::Busy { users });
    }
    access.write_layer(store.clone(), owners).await
}
