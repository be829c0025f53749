//! What `branch`, `tag`, `checkout` and `status` share about references.

use git2::{Branch, BranchType, Oid, Reference};

use crate::args::Args;
use crate::failure::Result;
use crate::output::{counted, text};
use crate::repo::{Repo, short_name};
use crate::revisions;
use crate::system::raw::glob_matches;

pub const LIST_OPTIONS: &str = "list|l sort= contains? merged? no-merged? points-at?";
const FILTERS: [&str; 4] = ["contains", "merged", "no-merged", "points-at"];

pub fn asks_for_list(args: &Args) -> bool {
    args.has("list") || args.words().is_empty() || args.last_of(&FILTERS).is_some()
}

pub fn is_ancestor(repo: &Repo, ancestor: Oid, of: Oid) -> Result<bool> {
    Ok(ancestor == of || repo.graph_descendant_of(of, ancestor)?)
}

/// The references below `prefixes` that the operands and options pick, in the order asked for.
pub fn list<'r>(repo: &'r Repo, args: &Args, prefixes: &[&str]) -> Result<Vec<Reference<'r>>> {
    let (mut patterns, mut filters) = (args.words(), Vec::new());
    for filter in FILTERS.into_iter().filter(|filter| args.has(filter)) {
        let name = args
            .value(filter)
            .or_else(|| (!patterns.is_empty()).then(|| patterns.remove(0)));
        let commit = revisions::commit(repo, name.unwrap_or("HEAD"));
        filters.push((
            filter,
            commit.map_err(|failure| failure.with_code(129))?.id(),
        ));
    }
    let mut found = Vec::new();
    for reference in repo.references()? {
        let reference = reference?;
        let name = text(reference.name_bytes());
        let matches = |pattern: &&str| glob_matches(pattern, short_name(&name), 0);
        let mut is_picked = prefixes.iter().any(|prefix| name.starts_with(prefix))
            && (patterns.is_empty() || patterns.iter().any(matches));
        for &(filter, other) in &filters {
            is_picked = is_picked
                && match (filter, reference.peel_to_commit().map(|commit| commit.id())) {
                    (_, Err(_)) => false,
                    ("contains", Ok(id)) => is_ancestor(repo, other, id)?,
                    ("points-at", Ok(id)) => id == other,
                    (_, Ok(id)) => is_ancestor(repo, id, other)? == (filter == "merged"),
                };
        }
        if is_picked {
            found.push(reference);
        }
    }
    found.sort_by(|a, b| a.name_bytes().cmp(b.name_bytes()));
    for key in args.values("sort") {
        let descends = key.starts_with('-');
        if descends {
            // The sort is stable, so that ties keep their order through both reversals.
            found.reverse();
        }
        let committed = |r: &Reference| r.peel_to_commit().map_or(0, |c| c.time().seconds());
        let tagged = |r: &Reference| Some(r.peel_to_tag().ok()?.tagger()?.when().seconds());
        match key.trim_start_matches('-') {
            "refname" => found.sort_by(|a, b| a.name_bytes().cmp(b.name_bytes())),
            "v:refname" | "version:refname" => {
                found.sort_by_cached_key(|r| version(r.name_bytes()))
            }
            "committerdate" => found.sort_by_cached_key(committed),
            "creatordate" => found.sort_by_cached_key(|r| tagged(r).unwrap_or(committed(r))),
            _ => unsupported!("--sort={key}"),
        }
        if descends {
            found.reverse();
        }
    }
    Ok(found)
}

/// A key by which `v1.9` comes before `v1.10`.
fn version(name: &[u8]) -> Vec<u8> {
    let runs = name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padded = |run: &[u8]| match run[0].is_ascii_digit() {
        true => format!("{:0>20}", text(run)).into_bytes(),
        false => run.to_vec(),
    };
    runs.flat_map(padded).collect()
}

pub fn check_new_branch(repo: &Repo, name: &str, force: bool) -> Result {
    if !Branch::name_is_valid(name)? {
        fatal!("'{name}' is not a valid branch name");
    }
    if !force && repo.find_branch(name, BranchType::Local).is_ok() {
        fatal!("a branch named '{name}' already exists");
    }
    Ok(())
}

/// As in git, a branch that starts at a remote one tracks it.
pub fn create_branch(repo: &Repo, args: &Args, name: &str, start: &str) -> Result {
    let (id, from) = (
        revisions::commit(repo, start)?.id(),
        revisions::reference_name(repo, start),
    );
    let reflog = format!("branch: Created from {start}");
    repo.reference(&format!("refs/heads/{name}"), id, true, &reflog)?;
    match (args.last_of(&["track", "no-track"]), from) {
        (Some("track"), Some(from)) => set_upstream(repo, args, name, short_name(&from)),
        (None, Some(from)) if repo.branch_remote_name(&from).is_ok() => {
            set_upstream(repo, args, name, short_name(&from))
        }
        _ => Ok(()),
    }
}

pub fn set_upstream(repo: &Repo, args: &Args, name: &str, upstream: &str) -> Result {
    repo.find_branch(name, BranchType::Local)?
        .set_upstream(Some(upstream))?;
    if !args.has("quiet") {
        say!("branch '{name}' set up to track '{upstream}'.");
    }
    Ok(())
}

/// How a branch compares with its upstream.
pub struct Tracking {
    pub upstream: String,
    /// The commits ahead and behind. None if the upstream is gone.
    distance: Option<(usize, usize)>,
}

impl Tracking {
    pub fn of(repo: &Repo, branch: &str) -> Option<Self> {
        let name = format!("refs/heads/{branch}");
        let upstream = text(&repo.branch_upstream_name(&name).ok()?);
        let ids = repo
            .refname_to_id(&name)
            .ok()
            .zip(repo.refname_to_id(&upstream).ok());
        let distance = ids.and_then(|(ours, theirs)| repo.graph_ahead_behind(ours, theirs).ok());
        Some(Self {
            upstream: short_name(&upstream).to_owned(),
            distance,
        })
    }

    /// None if the two are level.
    pub fn brief(&self) -> Option<String> {
        Some(match self.distance {
            None => "gone".into(),
            Some((0, 0)) => return None,
            Some((ahead, 0)) => format!("ahead {ahead}"),
            Some((0, behind)) => format!("behind {behind}"),
            Some((ahead, behind)) => format!("ahead {ahead}, behind {behind}"),
        })
    }

    /// In the words of `status`. `advises_pull` is false during a commit.
    pub fn print(&self, advises_pull: bool) {
        let name = &self.upstream;
        match self.distance {
            None => say!(
                "Your branch is based on '{name}', but the upstream is gone.\n  \
                 (use \"git branch --unset-upstream\" to fixup)"
            ),
            Some((0, 0)) => say!("Your branch is up to date with '{name}'."),
            Some((ahead, 0)) => say!(
                "Your branch is ahead of '{name}' by {}.\n  \
                 (use \"git push\" to publish your local commits)",
                counted(ahead, "commit")
            ),
            Some((0, behind)) => say!(
                "Your branch is behind '{name}' by {}, and can be fast-forwarded.\n  \
                 (use \"git pull\" to update your local branch)",
                counted(behind, "commit")
            ),
            Some((ahead, behind)) => {
                say!("Your branch and '{name}' have diverged,");
                say!("and have {ahead} and {behind} different commits each, respectively.");
                if advises_pull {
                    say!(
                        "  (use \"git pull\" if you want to integrate the remote branch with yours)"
                    );
                }
            }
        }
    }
}

/// As in `HEAD detached at v1.0`. None if the reflog does not say what was checked out.
pub fn describe_detached(repo: &Repo) -> Option<String> {
    let log = repo.reflog("HEAD").ok()?;
    let (id, target) = log.iter().find_map(|entry| {
        let message = text(entry.message_bytes()?);
        let (_, target) = message
            .strip_prefix("checkout: moving from ")?
            .split_once(" to ")?;
        Some((entry.id_new(), target.to_owned()))
    })?;
    let named = repo.resolve_reference_from_short_name(&target).ok();
    let named =
        named.filter(|r| target != "HEAD" && r.peel_to_commit().is_ok_and(|c| c.id() == id));
    let name = named.map_or(repo.short(id), |reference| {
        text(reference.shorthand_bytes())
    });
    let place = if repo.refname_to_id("HEAD").ok()? == id {
        "at"
    } else {
        "from"
    };
    Some(format!("HEAD detached {place} {name}"))
}
