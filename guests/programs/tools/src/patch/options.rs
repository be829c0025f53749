use anyhow::{Context, Result};
use lexopt::prelude::*;

use crate::common::args::{self, Values};
use crate::common::files;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Unified,
    Context,
    Normal,
}

#[derive(Default)]
pub struct Options {
    /// The only patch format to look for.
    pub format: Option<Format>,
    pub source: Option<String>,
    pub target: Option<String>,
    pub output: Option<String>,
    pub reject_file: Option<String>,
    pub backup_suffix: String,
    pub strip: Option<usize>,
    pub fuzz: usize,
    pub reverses: bool,
    pub is_forward_only: bool,
    pub removes_empty: bool,
    pub backs_up: bool,
    pub backs_up_mismatch: bool,
    pub forces: bool,
    pub is_batch: bool,
    pub ignores_spaces: bool,
    pub is_silent: bool,
    pub is_verbose: bool,
    pub keeps_cr: bool,
    pub is_dry_run: bool,
}

pub fn parse(args: Vec<String>) -> Result<Options> {
    let mut options = Options {
        fuzz: 2,
        backs_up_mismatch: true,
        backup_suffix: ".orig".into(),
        ..Options::default()
    };
    let mut parser = args::parser(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('p') | Long("strip") => options.strip = Some(parser.number()?),
            Short('F') | Long("fuzz") => options.fuzz = parser.number()?,
            Short('i') | Long("input") => options.source = Some(parser.text()?),
            Short('o') | Long("output") => options.output = Some(parser.text()?),
            Short('r') | Long("reject-file") => options.reject_file = Some(parser.text()?),
            Short('z') | Long("suffix") => options.backup_suffix = parser.text()?,
            Short('d') | Long("directory") => {
                let directory = parser.text()?;
                files::non_empty(&directory)
                    .and_then(std::env::set_current_dir)
                    .with_context(|| format!("Can't change to directory {directory}"))?;
            }
            Short('R') | Long("reverse") => options.reverses = true,
            Short('N') | Long("forward") => options.is_forward_only = true,
            Short('E') | Long("remove-empty-files") => options.removes_empty = true,
            Short('b') | Long("backup") => options.backs_up = true,
            Long("backup-if-mismatch") => options.backs_up_mismatch = true,
            Long("no-backup-if-mismatch") => options.backs_up_mismatch = false,
            Short('f') | Long("force") => options.forces = true,
            Short('t') | Long("batch") => options.is_batch = true,
            Short('l') | Long("ignore-whitespace") => options.ignores_spaces = true,
            Short('s') | Long("silent" | "quiet") => options.is_silent = true,
            Long("verbose") => options.is_verbose = true,
            Long("dry-run") => options.is_dry_run = true,
            Long("binary") => options.keeps_cr = true,
            Short('u') | Long("unified") => options.format = Some(Format::Unified),
            Short('c') | Long("context") => options.format = Some(Format::Context),
            Short('n') | Long("normal") => options.format = Some(Format::Normal),
            Value(path) if options.target.is_none() => options.target = Some(path.string()?),
            Value(path) if options.source.is_none() => options.source = Some(path.string()?),
            _ => return Err(args::unsupported(arg)),
        }
    }
    Ok(options)
}
