//! Who waits for whom, so that a wait that would close a cycle fails instead (invariant 5).

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// The result that a guest waits for. Once it is done, the waiter no longer counts as blocked, even
/// if it has not woken yet.
pub(crate) trait Awaited: Send + Sync {
    fn is_done(&self) -> bool;
}

impl<T: Send + Sync> Awaited for SetOnce<T> {
    fn is_done(&self) -> bool {
        self.initialized()
    }
}

type Name = Arc<str>;

#[derive(Default)]
pub(crate) struct Waits {
    by_waiter: Mutex<HashMap<Name, Vec<Edge>>>,
}

struct Edge {
    target: Name,
    awaited: Arc<dyn Awaited>,
}

/// A wait under way.
pub(crate) struct Waiting<'a> {
    waits: &'a Waits,
    waiter: &'a Name,
    awaited: Arc<dyn Awaited>,
}

impl Waits {
    /// Records that `waiter` waits for `target`. If that would deadlock, fails with the cycle, from
    /// `waiter` back to itself.
    pub fn enter<'a>(
        &'a self,
        waiter: &'a Name,
        target: &Name,
        awaited: Arc<dyn Awaited>,
    ) -> Result<Waiting<'a>, Vec<String>> {
        let mut edges = self.by_waiter.lock();
        // Check `is_done` after the search: a target that answered and only then began to wait for
        // us is not a deadlock.
        if let Some(path) = find_path(&edges, target, waiter).filter(|_| !awaited.is_done()) {
            return Err([waiter]
                .into_iter()
                .chain(path)
                .map(|name| name.to_string())
                .collect());
        }
        edges.entry(waiter.clone()).or_default().push(Edge {
            target: target.clone(),
            awaited: awaited.clone(),
        });
        Ok(Waiting {
            waits: self,
            waiter,
            awaited,
        })
    }
}

fn find_path<'a>(
    edges: &'a HashMap<Name, Vec<Edge>>,
    from: &'a Name,
    to: &Name,
) -> Option<Vec<&'a Name>> {
    let mut reached_from = HashMap::from([(from, None)]);
    let mut frontier = vec![from];
    while let Some(name) = frontier.pop() {
        if name == to {
            let back = std::iter::successors(Some(name), |name| reached_from[name]);
            let mut path: Vec<_> = back.collect();
            path.reverse();
            return Some(path);
        }
        let blocked = edges.get(name).into_iter().flatten();
        for edge in blocked.filter(|edge| !edge.awaited.is_done()) {
            reached_from.entry(&edge.target).or_insert_with(|| {
                frontier.push(&edge.target);
                Some(name)
            });
        }
    }
    None
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut by_waiter = self.waits.by_waiter.lock();
        let Some(edges) = by_waiter.get_mut(self.waiter) else {
            return;
        };
        if let Some(ours) = edges
            .iter()
            .position(|edge| Arc::ptr_eq(&edge.awaited, &self.awaited))
        {
            edges.swap_remove(ours);
        }
        if edges.is_empty() {
            by_waiter.remove(self.waiter);
        }
    }
}
