//! The chance that at least one of k rollouts of a task passes, averaged over the tasks.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Serialize, Serializer};

/// A task's rollouts that have a score, and those of them that passed.
type Counts = (u32, u32);

#[derive(Clone, Debug, Default)]
pub struct PassAtK {
    of_task: HashMap<u64, Counts>,
    /// How many tasks have each pair of counts, so that a summary does not visit every task.
    tasks_with: BTreeMap<Counts, u64>,
    /// The tasks that have results, and no score in any.
    unscored: HashSet<u64>,
    /// Whether a score was neither 0 nor 1, which leaves "pass" without a meaning.
    is_graded: bool,
}

impl PassAtK {
    pub fn add(&mut self, task: u64, score: Option<f64>) {
        let Some(score) = score else {
            if !self.of_task.contains_key(&task) {
                self.unscored.insert(task);
            }
            return;
        };
        self.unscored.remove(&task);
        self.is_graded |= score != 0.0 && score != 1.0;
        let counts = self.of_task.entry(task).or_default();
        if let Some(tasks) = self.tasks_with.remove(counts).filter(|tasks| *tasks > 1) {
            self.tasks_with.insert(*counts, tasks - 1);
        }
        *counts = (counts.0 + 1, counts.1 + u32::from(score == 1.0));
        *self.tasks_with.entry(*counts).or_default() += 1;
    }

    pub fn tasks_left_out(&self) -> usize {
        self.unscored.len()
    }

    /// The estimates for the usual values of k, up to the fewest rollouts that a task has.
    pub fn estimates(&self) -> BTreeMap<u32, f64> {
        let fewest = self.tasks_with.keys().next().filter(|_| !self.is_graded);
        let Some(&(most_k, _)) = fewest else {
            return BTreeMap::new();
        };
        let powers = (0..u32::BITS).map(|power| 1 << power);
        let usual: BTreeSet<u32> = powers.chain([5, 10, 100, most_k]).collect();
        let mean = |k| {
            let each = self.tasks_with.iter();
            let sum: f64 = each.map(|(c, tasks)| estimate(*c, k) * *tasks as f64).sum();
            sum / self.of_task.len() as f64
        };
        usual.range(..=most_k).map(|&k| (k, mean(k))).collect()
    }
}

/// One minus the chance that k rollouts, drawn without replacement, all failed.
fn estimate((all, passed): Counts, k: u32) -> f64 {
    let fails = |drawn| f64::from((all - passed).saturating_sub(drawn)) / f64::from(all - drawn);
    1.0 - (0..k).map(fails).product::<f64>()
}

impl Serialize for PassAtK {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.estimates().serialize(to)
    }
}
