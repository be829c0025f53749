//! `git mv`.

use std::fs;
use std::path::Path;

use crate::args::Args;
use crate::changes;
use crate::failure::{Result, reason};
use crate::file::File;
use crate::pathspec::{Pathspec, from_top, is_within};
use crate::repo::Repo;
use crate::work_tree::{self, Edits, Target};

pub fn run(words: Vec<String>) -> Result {
    let args = Args::parse("mv", words, &["force|f k dry-run|n verbose|v"])?;
    let (repo, words) = (&Repo::open()?, args.words());
    let Some((given, sources @ [_, ..])) = words.split_last() else {
        exit!(129, "usage: git mv [options] <source>... <destination>");
    };
    let destination = from_top(repo, &repo.prefix, given)?;
    let is_directory = repo.on_disk(&destination)?.is_dir();
    if !is_directory && sources.len() > 1 {
        fatal!("destination '{given}' is not a directory");
    }
    let conflicts = changes::conflicts(&repo.index()?);
    let mut moves: Vec<(String, String, Vec<File>)> = Vec::new();
    for source in sources {
        let from = from_top(repo, &repo.prefix, source)?;
        let to = match Path::new(&from).file_name() {
            Some(name) if is_directory => Path::new(&destination).join(name).display().to_string(),
            _ => destination.clone(),
        };
        let files = changes::files_in_index(repo, &Pathspec::literal(&from))?;
        let [found, in_the_way] =
            [repo.on_disk(&from)?, repo.on_disk(&to)?].map(|p| p.symlink_metadata());
        let problem = match (found, in_the_way) {
            (Err(_), _) => "bad source",
            _ if !work_tree::is_valid(&to) => "invalid destination",
            _ if is_within(&to, &from) => "can not move directory into itself",
            _ if files.is_empty() => "not under version control",
            _ if files.iter().any(|file| conflicts.contains_key(&file.path)) => "conflicted",
            _ if moves.iter().any(|(_, other, _)| *other == to) => {
                "multiple sources for the same target"
            }
            (Ok(a), Ok(b)) if !args.has("force") || a.is_dir() || b.is_dir() => {
                "destination exists"
            }
            (Ok(a), _) if !a.is_dir() && !is_directory && given.ends_with('/') => {
                "destination directory does not exist"
            }
            _ => {
                moves.push((from, to, files));
                continue;
            }
        };
        if !args.has("k") {
            fatal!("{problem}, source={from}, destination={to}");
        }
    }
    for (from, to, files) in moves {
        if args.has("dry-run") {
            say!("Checking rename of '{from}' to '{to}'");
        }
        if args.has("dry-run") || args.has("verbose") {
            say!("Renaming {from} to {to}");
            for file in files.iter().filter(|file| file.path != from) {
                say!(
                    "Renaming {} to {}",
                    file.path,
                    file.path.replacen(&from, &to, 1)
                );
            }
        }
        if args.has("dry-run") {
            continue;
        }
        if let Err(error) = fs::rename(repo.on_disk(&from)?, repo.on_disk(&to)?) {
            fatal!("renaming '{from}' failed: {}", reason(&error));
        }
        let mut edits = Edits::new();
        for file in files {
            let path = file.path.replacen(&from, &to, 1);
            edits.insert(file.path.clone(), None);
            edits.insert(path.clone(), Some(File { path, ..file }));
        }
        work_tree::apply(repo, &edits, Target::Index)?;
    }
    Ok(())
}
