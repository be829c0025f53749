//! A map from names to values. Each entry lasts as long as its `NameGuard`.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) struct Directory<T>(Mutex<BTreeMap<String, T>>);

/// Removes a name from its directory on drop.
pub(super) struct NameGuard<T> {
    directory: Arc<Directory<T>>,
    name: String,
}

impl<T: Clone> Directory<T> {
    /// None if the name is taken.
    pub(super) fn insert(self: &Arc<Self>, name: &str, value: T) -> Option<NameGuard<T>> {
        match self.0.lock().entry(name.to_owned()) {
            Entry::Vacant(entry) => entry.insert(value),
            Entry::Occupied(_) => return None,
        };
        Some(NameGuard {
            directory: self.clone(),
            name: name.to_owned(),
        })
    }

    pub fn get(&self, name: &str) -> Option<T> {
        self.0.lock().get(name).cloned()
    }

    pub fn names(&self) -> Vec<String> {
        self.0.lock().keys().cloned().collect()
    }
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Drop for NameGuard<T> {
    fn drop(&mut self) {
        let _dropped_unlocked = self.directory.0.lock().remove(&self.name);
    }
}
