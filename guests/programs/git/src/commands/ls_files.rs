//! `git ls-files`.

use std::collections::HashMap;

use crate::args::Args;
use crate::changes;
use crate::failure::Result;
use crate::file::stage;
use crate::ignores::Ignores;
use crate::output::text;
use crate::pathspec::Pathspec;
use crate::repo::Repo;
use crate::untracked::{Collapse, Search};

const OPTIONS: &str = "
    cached|c stage|s unmerged|u modified|m deleted|d others|o ignored|i exclude-standard directory
    no-empty-directory error-unmatch full-name z";

pub fn run(words: Vec<String>) -> Result {
    let (args, repo) = (Args::parse("ls-files", words, &[OPTIONS])?, &Repo::open()?);
    let given = Pathspec::new(repo, &args.words())?;
    let spec = &given.clone().or_here(repo);
    let (only_ignored, has_rules) = (args.has("ignored"), args.has("exclude-standard"));
    if only_ignored && !(has_rules && (args.has("others") || args.has("cached"))) {
        fatal!("ls-files -i needs --exclude-standard, and either -o or -c");
    }
    let mut rows = Vec::new();
    if args.has("others") {
        let search = Search {
            spec,
            untracked: !only_ignored,
            ignored: only_ignored || !has_rules,
            collapse: match args.has("directory") {
                false => Collapse::Never,
                true if only_ignored => Collapse::Whole,
                true => Collapse::Any,
            },
            empty_directories: !args.has("no-empty-directory") && !only_ignored,
            repositories: true,
        };
        rows.extend(
            search
                .run(repo)?
                .into_iter()
                .map(|path| (String::new(), path)),
        );
    }
    let has_stages = args.has("stage") || args.has("unmerged");
    let compares = args.has("modified") || args.has("deleted");
    let lists_all = args.has("cached") || has_stages || !compares && !args.has("others");
    let unstaged = if compares {
        changes::unstaged(repo, spec)?
    } else {
        Vec::new()
    };
    let letters: HashMap<_, _> = unstaged.iter().map(|c| (c.path(), c.letter())).collect();
    let ignores = Ignores::new(repo)?;
    for entry in repo.index()?.iter() {
        let path = text(&entry.path);
        if !spec.matches(&path) || only_ignored && !ignores.matches(&path)? {
            continue;
        }
        let reasons = [
            lists_all && (!args.has("unmerged") || stage(&entry) > 0),
            args.has("deleted") && letters.get(&*path) == Some(&'D'),
            args.has("modified") && letters.contains_key(&*path),
        ];
        let details =
            has_stages.then(|| format!("{:06o} {} {}\t", entry.mode, entry.id, stage(&entry)));
        let count = reasons.into_iter().filter(|reason| *reason).count();
        rows.extend(std::iter::repeat_n(
            (details.unwrap_or_default(), path),
            count,
        ));
    }
    let quoting = repo.quoting(args.has("z"));
    for (details, path) in &rows {
        let name = if args.has("full-name") {
            path.clone()
        } else {
            repo.relative(path)
        };
        put!("{details}{}", quoting.line(&name));
    }
    if args.has("error-unmatch") {
        given.check_known(rows.iter().map(|(_, path)| path.as_str()))?;
    }
    Ok(())
}
