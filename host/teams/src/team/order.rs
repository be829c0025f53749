//! The order that `after` imposes on a team's entries.

use anyhow::{Result, bail};
use indexmap::IndexSet;

use super::model::Entry;
use crate::text;

/// Which entries may start, as others are done.
pub struct Order {
    /// For each entry, how many of its `after` are not done.
    waits: Vec<usize>,
    dependants: Vec<Vec<usize>>,
}

impl Order {
    /// The order, and the entries that wait for nothing.
    pub fn start(entries: &[Entry]) -> (Self, Vec<usize>) {
        let waits: Vec<usize> = entries.iter().map(|entry| entry.after.len()).collect();
        let mut dependants = vec![Vec::new(); entries.len()];
        for (index, entry) in entries.iter().enumerate() {
            for first in &entry.after {
                dependants[first.index].push(index);
            }
        }
        let ready = (0..waits.len()).filter(|index| waits[*index] == 0);
        let ready = ready.collect();
        (Self { waits, dependants }, ready)
    }

    /// Marks an entry as done, and returns those that waited only for it, in the file's order.
    pub fn finish(&mut self, done: usize) -> Vec<usize> {
        let mut ready = std::mem::take(&mut self.dependants[done]);
        ready.retain(|&dependant| {
            self.waits[dependant] -= 1;
            self.waits[dependant] == 0
        });
        ready
    }
}

pub fn refuse_cycles(entries: &[Entry]) -> Result<()> {
    let (mut order, mut ready) = Order::start(entries);
    while let Some(done) = ready.pop() {
        ready.extend(order.finish(done));
    }

    // Each entry that is left waits for another that is left, so following them must loop.
    let is_left = |index: usize| order.waits[index] > 0;
    let mut path = IndexSet::new();
    let mut next = (0..entries.len()).find(|index| is_left(*index));
    while let Some(index) = next {
        path.insert(index);
        let mut after = entries[index].after.iter();
        let link = after.find(|first| is_left(first.index));
        if let Some(first) = link
            && let Some(start) = path.get_index_of(&first.index)
        {
            let cycle = path[start..].iter().map(|index| &*entries[*index].name);
            bail!(
                "{}: `after` has a cycle: {} waits for {}",
                first.place,
                text::list(cycle, " waits for "),
                text::excerpt(&entries[first.index].name, 40)
            );
        }
        next = link.map(|first| first.index);
    }
    Ok(())
}
