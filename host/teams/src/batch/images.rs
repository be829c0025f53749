//! The digest that each of a batch's images had when it was first needed.

use anyhow::{Context, Result};
use cohab::Host;
use indexmap::IndexMap;

use crate::team::TaskImage;

/// The image of each task. It is empty for a team that has none.
#[derive(Debug, Default)]
pub struct Images {
    distinct: IndexMap<String, TaskImage>,
    /// For each task, an index into `distinct`.
    of_task: Vec<usize>,
}

/// From an image's name to its digest.
pub type Digests = IndexMap<String, String>;

impl Images {
    /// Adds the image of the next task.
    pub fn push(&mut self, image: TaskImage) {
        let (index, _) = self.distinct.insert_full(image.name.clone(), image);
        self.of_task.push(index);
    }

    pub fn is_empty(&self) -> bool {
        self.of_task.is_empty()
    }

    /// Makes sure that the image of each task that `is_left` has a digest, and is in the store.
    pub async fn resolve(
        &self,
        host: &Host,
        digests: &mut Digests,
        is_left: Vec<bool>,
    ) -> Result<()> {
        let mut is_needed = vec![false; self.distinct.len()];
        for (index, is_left) in self.of_task.iter().zip(is_left) {
            is_needed[*index] |= is_left;
        }
        for (image, is_needed) in self.distinct.values().zip(is_needed) {
            if !is_needed {
                continue;
            }
            if let Some(digest) = digests.get(&image.name) {
                image.fetch(host, digest).await?;
            } else {
                digests.insert(image.name.clone(), image.resolve(host).await?);
            }
        }
        Ok(())
    }

    /// The digest for the task at this position, from 0.
    pub fn digest(&self, task: usize, digests: &Digests) -> Result<Option<String>> {
        let Some(index) = self.of_task.get(task) else {
            return Ok(None);
        };
        let digest = digests.get(&self.distinct[*index].name);
        let digest = digest.context("the batch's images have not been resolved")?;
        Ok(Some(digest.clone()))
    }
}
