//! Goes through history from the newest commit. Unlike libgit2's walk, it knows of paths, and it
//! reads no further than it is asked to.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use git2::{Commit, Oid, Signature};

use crate::args::Args;
use crate::failure::Result;
use crate::file::Change;
use crate::pathspec::Pathspec;
use crate::regex::{Regex, Syntax};
use crate::repo::{Repo, person};
use crate::revisions::Range;
use crate::{changes, dates, renames};

pub const OPTIONS: &str = "
    max-count|n|#= skip= reverse all branches tags remotes first-parent merges no-merges topo-order
    since|after= until|before= author= committer= grep= invert-grep all-match regexp-ignore-case|i
    full-history";

pub struct Step {
    pub id: Oid,
    /// Those that the walk goes on to.
    pub parents: Vec<Oid>,
    /// The name that `--follow` has reached.
    pub followed: Option<String>,
}

struct Filter {
    since: Option<i64>,
    until: Option<i64>,
    author: Option<Regex>,
    committer: Option<Regex>,
    message: Vec<Regex>,
}

impl Filter {
    fn new(args: &Args) -> Result<Self> {
        let compile = |patterns: &[&str]| {
            Syntax::chosen(args).compile(patterns, args.has("regexp-ignore-case"))
        };
        let any_of = |name| {
            args.has(name)
                .then(|| compile(&args.values(name)))
                .transpose()
        };
        let date = |name| args.value(name).map(dates::parse).transpose();
        Ok(Self {
            since: date("since")?.map(|time| time.seconds()),
            until: date("until")?.map(|time| time.seconds()),
            author: any_of("author")?,
            committer: any_of("committer")?,
            message: args
                .values("grep")
                .chunks(1)
                .map(compile)
                .collect::<Result<_>>()?,
        })
    }

    fn passes(&self, args: &Args, commit: &Commit) -> bool {
        let is_by = |regex: &Option<Regex>, who: Signature| {
            regex
                .as_ref()
                .is_none_or(|regex| regex.is_match(&person(&who)))
        };
        let found = self
            .message
            .iter()
            .filter(|r| r.is_match(commit.message_bytes()))
            .count();
        let needed = if args.has("all-match") {
            self.message.len()
        } else {
            1
        };
        !args.has(if commit.parent_count() > 1 {
            "no-merges"
        } else {
            "merges"
        }) && self
            .until
            .is_none_or(|until| commit.time().seconds() <= until)
            && is_by(&self.author, commit.author())
            && is_by(&self.committer, commit.committer())
            && (self.message.is_empty() || (found >= needed) != args.has("invert-grep"))
    }
}

struct Walk<'a> {
    repo: &'a Repo,
    args: &'a Args,
    spec: &'a Pathspec,
    followed: Option<String>,
    /// Of commits with one date, the one that was met first comes first.
    queue: BinaryHeap<(i64, Reverse<usize>, Oid)>,
    seen: HashSet<Oid>,
    /// None if no history is left out.
    allowed: Option<HashSet<Oid>>,
}

impl Walk<'_> {
    fn start(&mut self, revisions: &[String]) -> Result {
        let (repo, args) = (self.repo, self.args);
        let (mut tips, mut hidden) = (Vec::new(), Vec::new());
        for word in revisions {
            let (included, excluded) = Range::parse(word).ends(repo)?;
            for (ids, list) in [(included, &mut tips), (excluded, &mut hidden)] {
                for id in ids {
                    list.push(repo.find_object(id, None)?.peel_to_commit()?.id());
                }
            }
        }
        let groups = [
            ("all", "*"),
            ("branches", "heads/*"),
            ("tags", "tags/*"),
            ("remotes", "remotes/*"),
        ];
        let groups: Vec<_> = groups
            .iter()
            .filter(|(option, _)| args.has(option))
            .collect();
        for (_, pattern) in &groups {
            let mut references: Vec<_> = repo
                .references_glob(&format!("refs/{pattern}"))?
                .flatten()
                .collect();
            references.sort_by(|a, b| a.name_bytes().cmp(b.name_bytes()));
            tips.extend(
                references
                    .iter()
                    .filter_map(|r| Some(r.peel_to_commit().ok()?.id())),
            );
        }
        if args.has("all") || revisions.is_empty() && groups.is_empty() {
            match repo.head_commit()? {
                Some(head) => tips.push(head.id()),
                None if args.has("all") => {}
                None => {
                    let name = repo.branch_name()?.unwrap_or_default();
                    fatal!("your current branch '{name}' does not have any commits yet");
                }
            }
        }
        if !hidden.is_empty() {
            let mut walk = repo.revwalk()?;
            tips.iter().try_for_each(|id| walk.push(*id))?;
            hidden.iter().try_for_each(|id| walk.hide(*id))?;
            self.allowed = Some(walk.collect::<std::result::Result<_, _>>()?);
        }
        tips.into_iter().try_for_each(|id| self.enqueue(id))
    }

    fn allows(&self, id: &Oid) -> bool {
        self.allowed.as_ref().is_none_or(|ids| ids.contains(id))
    }

    fn enqueue(&mut self, id: Oid) -> Result {
        if self.allows(&id) && self.seen.insert(id) {
            let date = self.repo.find_commit(id)?.time().seconds();
            self.queue.push((date, Reverse(self.seen.len()), id));
        }
        Ok(())
    }

    /// Also says whether the commit touches the paths.
    fn visit(&mut self, commit: &Commit) -> Result<(Step, bool)> {
        let repo = self.repo;
        let mut parents: Vec<_> = commit.parent_ids().collect();
        if self.args.has("first-parent") {
            parents.truncate(1);
        }
        let followed = self.followed.clone();
        let literal = followed.as_deref().map(Pathspec::literal);
        let spec = literal.as_ref().unwrap_or(self.spec);
        let compare = |parent: Option<&Oid>, spec: &Pathspec| {
            let parent = parent.map(|id| repo.find_commit(*id)).transpose()?;
            changes::between_trees(
                repo,
                parent.map(|p| p.tree_id()),
                Some(commit.tree_id()),
                spec,
            )
        };
        let touches = if spec.is_empty() {
            true
        } else if parents.len() < 2 {
            let changes = compare(parents.first(), spec)?;
            if let (Some(path), [Change::Added(_)]) = (&followed, &changes[..]) {
                let all = compare(parents.first(), &Pathspec::default())?;
                let all = renames::find(Some(repo), all, renames::USUAL_THRESHOLD)?;
                let source = all
                    .iter()
                    .find(|c| c.path() == path)
                    .and_then(Change::before);
                self.followed = Some(source.map_or(path, |old| &old.path).clone());
            }
            !changes.is_empty()
        } else if followed.is_some() {
            false
        } else {
            let mut same = Vec::new();
            for parent in &parents {
                if compare(Some(parent), spec)?.is_empty() {
                    same.push(*parent);
                }
            }
            match same.first() {
                _ if self.args.has("full-history") => same.len() < parents.len(),
                // If the paths are the same in a parent, their whole history is in that parent.
                Some(parent) => {
                    parents = vec![*parent];
                    false
                }
                None => true,
            }
        };
        parents.retain(|id| self.allows(id));
        parents.iter().try_for_each(|id| self.enqueue(*id))?;
        Ok((
            Step {
                id: commit.id(),
                parents,
                followed,
            },
            touches,
        ))
    }
}

/// Calls `each` for the commits that the options pick, and that `accept` then agrees to.
pub fn run(
    repo: &Repo,
    args: &Args,
    (revisions, spec): (&[String], &Pathspec),
    accept: impl Fn(&Commit, &Step) -> Result<bool>,
    mut each: impl FnMut(Step) -> Result,
) -> Result {
    let followed = match &spec.included[..] {
        _ if !args.has("follow") => None,
        [only] => Some(only.path.clone()),
        _ => fatal!("--follow requires exactly one pathspec"),
    };
    let (queue, seen) = Default::default();
    let mut walk = Walk {
        repo,
        args,
        spec,
        followed,
        queue,
        seen,
        allowed: None,
    };
    walk.start(revisions)?;
    let filter = Filter::new(args)?;
    let skip: usize = args.number("skip")?.unwrap_or(0);
    let count = args
        .number::<i64>("max-count")?
        .and_then(|n| usize::try_from(n).ok());
    let end = skip.saturating_add(count.unwrap_or(usize::MAX));
    let is_sorted = args.has("topo-order") || args.has("graph");
    let (mut held, mut passed_over, mut found) = (Vec::new(), HashMap::new(), 0);
    while let Some((date, _, id)) = walk.queue.pop().filter(|_| found < end || is_sorted) {
        if filter.since.is_some_and(|since| date < since) {
            continue;
        }
        let commit = repo.find_commit(id)?;
        let (step, touches) = walk.visit(&commit)?;
        if touches && filter.passes(args, &commit) && accept(&commit, &step)? {
            found += 1;
            if is_sorted || args.has("reverse") {
                held.push(step);
            } else if found > skip {
                each(step)?;
            }
        } else if is_sorted {
            passed_over.insert(id, step.parents);
        }
    }
    if is_sorted {
        held = children_first(held, &passed_over);
    }
    let mut shown = held.into_iter().take(end).skip(skip);
    match args.has("reverse") {
        true => shown.rev().try_for_each(each),
        false => shown.try_for_each(each),
    }
}

/// Keeps each line of history together. Parents become the nearest ancestors among `steps`.
fn children_first(mut steps: Vec<Step>, passed_over: &HashMap<Oid, Vec<Oid>>) -> Vec<Step> {
    let mut children: HashMap<Oid, usize> = steps.iter().map(|step| (step.id, 0)).collect();
    for step in &mut steps {
        let mut pending: Vec<_> = step.parents.drain(..).rev().collect();
        let mut met = HashSet::new();
        while let Some(id) = pending.pop() {
            if !met.insert(id) {
            } else if let Some(count) = children.get_mut(&id) {
                *count += 1;
                step.parents.push(id);
            } else {
                pending.extend(passed_over.get(&id).into_iter().flatten().rev());
            }
        }
    }
    let tips = steps.iter().rev().map(|step| step.id);
    let mut ready: Vec<_> = tips.filter(|id| children[id] == 0).collect();
    let mut steps: HashMap<_, _> = steps.into_iter().map(|step| (step.id, step)).collect();
    let mut sorted = Vec::new();
    while let Some(step) = ready.pop().and_then(|id| steps.remove(&id)) {
        for parent in &step.parents {
            if *children
                .entry(*parent)
                .and_modify(|count| *count -= 1)
                .or_default()
                == 0
            {
                ready.push(*parent);
            }
        }
        sorted.push(step);
    }
    sorted
}
