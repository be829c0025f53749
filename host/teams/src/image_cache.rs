//! Makes each of a run's images once, however many rollouts need it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use cohab::Host;

use crate::error::{Error, Result};
use crate::stop::Stop;

/// The store's cache would do for sharing, but it would hash the inputs for every rollout, and
/// rebuild for every one when asked to rebuild.
pub struct ImageCache {
    host: Host,
    slots: Mutex<HashMap<String, Arc<tokio::sync::Mutex<State>>>>,
}

#[derive(Default)]
enum State {
    #[default]
    Untried,
    Made(String),
    Failed(Instant, Error),
}

impl ImageCache {
    pub fn new(host: &Host) -> Self {
        Self {
            host: host.clone(),
            slots: Mutex::default(),
        }
    }

    /// Whether the store still has the image. One that no sandbox uses can be pruned at any time.
    pub async fn is_stored(&self, digest: &str) -> bool {
        Box::pin(self.host.resolve_image(digest)).await.is_ok()
    }

    /// The image that `make` gave for `key`. If it fails, the callers that were waiting get that
    /// error, and the next caller tries again.
    pub async fn get(
        &self,
        key: &str,
        stop: &Stop,
        make: impl Future<Output = Result<String>>,
    ) -> Result<String> {
        let asked = Instant::now();
        let slot = {
            let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
            slots.entry(key.to_owned()).or_default().clone()
        };
        let mut state = stop
            .guard(async { Result::<_>::Ok(slot.lock().await) })
            .await?;
        match &*state {
            State::Made(image) if self.is_stored(image).await => return Ok(image.clone()),
            State::Failed(when, error) if *when > asked => return Err(error.clone()),
            _ => {}
        }
        let made = make.await;
        *state = match &made {
            Ok(image) => State::Made(image.clone()),
            Err(error) => State::Failed(Instant::now(), error.clone()),
        };
        made
    }
}
