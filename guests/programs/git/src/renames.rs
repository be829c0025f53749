//! Pairs deleted files with added ones. libgit2 can too, but its scores are not git's.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

use crate::failure::Result;
use crate::file::{Change, File, REGULAR};
use crate::repo::Repo;

pub const USUAL_THRESHOLD: u8 = 50;
/// With more pairs than this to compare, only exact renames are found.
const MAX_PAIRS: usize = 1000 * 1000;

/// A file's size, and how many of its bytes are in each distinct line or 64-byte piece of one.
struct Fingerprint(u64, HashMap<u64, u64>);

impl Fingerprint {
    fn new(content: &[u8]) -> Self {
        let mut pieces = HashMap::new();
        for piece in content
            .split_inclusive(|&b| b == b'\n')
            .flat_map(|line| line.chunks(64))
        {
            let mut hasher = DefaultHasher::new();
            hasher.write(piece);
            *pieces.entry(hasher.finish()).or_default() += piece.len() as u64;
        }
        Self(content.len() as u64, pieces)
    }

    /// The share of the larger file that both have, in percent, if that reaches `threshold`.
    fn likeness(&self, other: &Self, threshold: u8) -> Option<u8> {
        let percent = |bytes: u64| {
            let share = (bytes * 100).checked_div(self.0.max(other.0))? as u8;
            (share >= threshold).then_some(share)
        };
        percent(self.0.min(other.0))?;
        let shared = |(piece, size): (&u64, &u64)| other.1.get(piece).map(|other| *size.min(other));
        percent(self.1.iter().filter_map(shared).sum())
    }
}

fn base_name(file: &File) -> Option<&str> {
    file.path.rsplit('/').next()
}

pub fn find(repo: Option<&Repo>, changes: Vec<Change>, threshold: u8) -> Result<Vec<Change>> {
    let (mut deleted, mut added, mut result) = (Vec::new(), Vec::new(), Vec::new());
    for change in changes {
        match change {
            Change::Deleted(file) => deleted.push(file),
            Change::Added(file) => added.push(file),
            other => result.push(other),
        }
    }
    let mut by_content = HashMap::<_, Vec<File>>::new();
    for file in deleted {
        by_content
            .entry((file.id, file.kind()))
            .or_default()
            .push(file);
    }
    added.retain(|new| {
        let same = by_content.get_mut(&(new.id, new.kind()));
        let Some(same) = same.filter(|same| !same.is_empty()) else {
            return true;
        };
        let best = same.iter().position(|old| base_name(old) == base_name(new));
        result.push(Change::Renamed(
            same.remove(best.unwrap_or(0)),
            new.clone(),
            100,
        ));
        false
    });
    let mut deleted: Vec<_> = by_content.into_values().flatten().collect();
    deleted.sort_by(|a, b| a.path.cmp(&b.path));

    let pairs = similar_pairs(repo, &deleted, &added, threshold)?;
    let [mut deleted, mut added] =
        [deleted, added].map(|files| Vec::from_iter(files.into_iter().map(Some)));
    for (score, old, new) in pairs {
        if deleted[old].is_some() && added[new].is_some() {
            let pair = deleted[old].take().zip(added[new].take());
            result.extend(pair.map(|(old, new)| Change::Renamed(old, new, score)));
        }
    }
    result.extend(deleted.into_iter().flatten().map(Change::Deleted));
    result.extend(added.into_iter().flatten().map(Change::Added));
    result.sort_by(|a, b| a.path().cmp(b.path()));
    Ok(result)
}

/// Scores, with places in the two lists. The best pair comes first.
fn similar_pairs(
    repo: Option<&Repo>,
    deleted: &[File],
    added: &[File],
    threshold: u8,
) -> Result<Vec<(u8, usize, usize)>> {
    let mut pairs = Vec::new();
    if !(1..=MAX_PAIRS).contains(&deleted.len().saturating_mul(added.len())) {
        return Ok(pairs);
    }
    let fingerprint = |file: &File| -> Result<Fingerprint> {
        let is_regular = file.kind() == REGULAR & !0o777;
        Ok(Fingerprint::new(&if is_regular {
            file.read(repo)?
        } else {
            Vec::new()
        }))
    };
    let sources: Vec<_> = deleted.iter().map(fingerprint).collect::<Result<_>>()?;
    for (new, file) in added.iter().enumerate() {
        let target = fingerprint(file)?;
        for (old, source) in sources.iter().enumerate() {
            pairs.extend(
                source
                    .likeness(&target, threshold.max(1))
                    .map(|score| (score, old, new)),
            );
        }
    }
    pairs.sort_by_key(|&(score, old, new)| {
        (
            Reverse(score),
            base_name(&deleted[old]) != base_name(&added[new]),
        )
    });
    Ok(pairs)
}
