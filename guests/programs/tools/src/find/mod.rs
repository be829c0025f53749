//! `find`: the walk.

mod entry;
mod expression;
mod parse;

use std::cell::OnceCell;
use std::fs::{self, FileType};

use anyhow::{Result, anyhow};

use crate::common::{Tool, files, mounts};
use entry::Entry;
use expression::{Effects, Expression};
use parse::{Follow, Search};

pub const TOOL: Tool = Tool {
    name: "find",
    main,
    failure: 1,
    usage: include_str!("usage.txt"),
};

fn main(args: Vec<String>) -> Result<u8> {
    let (search, expression) = parse::parse(args)?;
    let mut effects = Effects::default();
    for root in &search.roots {
        match fs::symlink_metadata(root) {
            Ok(found) => Walk {
                search: &search,
                expression: &expression,
                effects: &mut effects,
                root,
            }
            .visit(root, found.file_type(), 0),
            Err(error) => effects.fail(anyhow!("'{root}': {error}")),
        }
    }
    expression.finish(&mut effects)?;
    Ok(effects.has_failed.into())
}

struct Walk<'a> {
    search: &'a Search,
    expression: &'a Expression,
    effects: &'a mut Effects,
    root: &'a str,
}

impl Walk<'_> {
    fn visit(&mut self, path: &str, kind: FileType, depth: usize) {
        let mut entry = Entry {
            path,
            root: self.root,
            depth,
            kind,
            metadata: OnceCell::new(),
        };
        let follows = self.search.follow == Follow::Always
            || self.search.follow == Follow::Roots && depth == 0;
        if kind.is_symlink()
            && follows
            && let Ok(target) = fs::metadata(path)
        {
            if files::is_loop(path) {
                return self
                    .effects
                    .fail(anyhow!("File system loop detected at '{path}'"));
            }
            (entry.kind, entry.metadata) = (target.file_type(), target.into());
        }
        self.effects.prunes = false;
        if !self.search.contents_first {
            self.evaluate(&entry);
        }
        if entry.kind.is_dir()
            && depth < self.search.max_depth
            && !self.effects.prunes
            && !self.effects.quits
            && !(self.search.stays_on_mount && mounts::are_apart(self.root, path))
        {
            match files::list(path) {
                Ok(children) => children.into_iter().for_each(|(name, kind)| {
                    self.visit(&files::join(path, &name), kind, depth + 1)
                }),
                Err(error) => self.effects.fail(anyhow!("'{path}': {error}")),
            }
        }
        if self.search.contents_first {
            self.evaluate(&entry);
        }
    }

    fn evaluate(&mut self, entry: &Entry) {
        if entry.depth >= self.search.min_depth {
            self.expression.evaluate(entry, self.effects);
        }
    }
}
