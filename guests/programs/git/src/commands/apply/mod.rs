//! `git apply`. libgit2's version reads only git's headers, and tries a hunk only at its stated
//! line.

mod hunks;
mod parse;
mod plan;

use std::io::{self, Read};

use diffy::Line;

use self::parse::FilePatch;
use self::plan::Plan;
use crate::args::Args;
use crate::diff::stat::{self, Amount, Row};
use crate::failure::{Result, reason, succeed_if};
use crate::output::{Quoting, Stdout};
use crate::repo::Repo;
use crate::system::raw::glob_matches;

const OPTIONS: &str = "
    check numstat stat apply cached index 3way|3 reverse|R reject p= directory= exclude= include=
    verbose|v quiet|q whitespace= ignore-whitespace|ignore-space-change recount unidiff-zero
    allow-empty binary";

pub fn run(words: Vec<String>) -> Result {
    let args = &Args::parse("apply", words, &[OPTIONS])?;
    args.allow(
        "whitespace",
        &["nowarn", "warn", "fix", "strip", "error", "error-all"],
    )?;
    let repo = Repo::find()?;
    if repo.is_none()
        && let Some(option) = args.last_of(&["cached", "index", "3way"])
    {
        fatal!("'--{option}' outside a repository");
    }
    let mut texts = Vec::new();
    for name in args
        .words()
        .into_iter()
        .chain(args.words().is_empty().then_some("-"))
    {
        let mut text = Vec::new();
        let result = match name {
            "-" => io::stdin().read_to_end(&mut text),
            _ => std::fs::File::open(name).and_then(|mut file| file.read_to_end(&mut text)),
        };
        if let Err(error) = result {
            exit!(128, "error: can't open patch '{name}': {}", reason(&error));
        }
        texts.push(if args.has("recount") {
            parse::recount(&text)
        } else {
            text
        });
    }
    let (prefix, mut inputs) = (repo.as_ref().map_or("", |repo| &repo.prefix), Vec::new());
    for text in &texts {
        inputs.push(parse::parse(text, args, prefix)?);
    }
    let is_wanted = |patch: &FilePatch| {
        let path = patch.path();
        path.starts_with(prefix)
            && !args
                .values("exclude")
                .iter()
                .any(|glob| glob_matches(glob, path, 0))
            && (!args.has("include")
                || args
                    .values("include")
                    .iter()
                    .any(|glob| glob_matches(glob, path, 0)))
    };
    inputs.iter_mut().for_each(|input| input.retain(is_wanted));
    let patches: Vec<_> = inputs.iter().flatten().collect();
    let lists = args.has("stat") || args.has("numstat");
    let writes = args.has("apply") || !lists && !args.has("check");
    let mut plan = Plan::new(repo.as_ref(), args)?;
    if writes || args.has("check") {
        check_whitespace(args, &patches, writes)?;
        let mut code = None;
        for input in &inputs {
            plan.begin(input);
            for failure in input.iter().filter_map(|patch| plan.add(patch).err()) {
                (!args.has("quiet")).then(|| note!("{}", failure.message));
                code = code.max(Some(failure.code));
            }
        }
        match code {
            Some(code) if !args.has("reject") || !writes => exit!(code, ""),
            Some(_) => plan.is_clean = false,
            None => {}
        }
    }
    if writes {
        plan.write()?;
    }
    if lists {
        list(args, &patches)?;
    }
    succeed_if(plan.is_clean)
}

fn check_whitespace(args: &Args, patches: &[&FilePatch], writes: bool) -> Result {
    let lines = patches.iter().flat_map(|patch| patch.lines());
    let count = lines
        .filter(|line| matches!(line, Line::Insert(text) if hunks::fixed(text) != *text))
        .count();
    match args.value("whitespace") {
        _ if count == 0 => {}
        Some("error" | "error-all") => exit!(128, "error: {count} lines add whitespace errors."),
        Some("fix" | "strip") => {
            note!("warning: {count} lines applied after fixing whitespace errors.")
        }
        Some("nowarn") => {}
        _ if writes && !args.has("quiet") => note!("warning: {count} lines add whitespace errors."),
        _ => {}
    }
    Ok(())
}

fn list(args: &Args, patches: &[&FilePatch]) -> Result {
    let row = |patch: &&FilePatch| {
        let added = patch
            .lines()
            .iter()
            .filter(|line| matches!(line, Line::Insert(_)))
            .count();
        let removed = patch
            .lines()
            .iter()
            .filter(|line| matches!(line, Line::Delete(_)))
            .count();
        let amount = match patch.body.is_binary() {
            false => Amount::Lines(added, removed),
            true => Amount::Bytes(0, 0),
        };
        Row {
            name: patch.path().to_owned(),
            from: None,
            amount,
        }
    };
    let rows: Vec<_> = patches.iter().map(row).collect();
    if args.has("stat") {
        stat::patch_graph(&rows, &mut Stdout)?;
        stat::totals(&rows, &mut Stdout)?;
    }
    if args.has("numstat") {
        stat::numbers(&rows, Quoting::Ascii, &mut Stdout)?;
    }
    Ok(())
}
