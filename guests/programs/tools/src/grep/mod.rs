//! `grep`: which files to search, and what to say of each.

mod options;
mod search;

use std::{fs, io};

use anyhow::Result;
use cohab_guest::stdio;
use flate2::bufread::MultiGzDecoder;

use crate::common::input::Input;
use crate::common::regex::Regex;
use crate::common::{Tool, files, stdout};
use crate::{gzip, warn};
use options::{Directories, Options, Report};
use search::{Search, Searched};

pub const TOOL: Tool = Tool {
    name: "grep",
    main,
    failure: 2,
    usage: include_str!("usage.txt"),
};

fn main(args: Vec<String>) -> Result<u8> {
    let (options, regex) = options::parse(args)?;
    if options.max_count == Some(0) && options.report != Report::FilesWithout {
        return Ok(1);
    }
    let mut grep = Grep {
        options: &options,
        regex: &regex,
        has_selected: false,
        has_failed: false,
    };
    match options.paths.as_slice() {
        [] if options.directories == Directories::Recurse => grep.search_directory(""),
        [] => grep.search_file("-", false),
        paths => paths.iter().for_each(|path| grep.search_operand(path)),
    }
    Ok(if grep.has_failed && !grep.is_done() {
        2
    } else {
        u8::from(!grep.has_selected)
    })
}

struct Grep<'a> {
    options: &'a Options,
    regex: &'a Regex,
    has_selected: bool,
    has_failed: bool,
}

impl Grep<'_> {
    fn is_done(&self) -> bool {
        self.has_selected && self.options.report == Report::Nothing
    }

    fn fail(&mut self, path: &str, error: io::Error) {
        self.has_failed = true;
        if !self.options.hides_errors {
            warn!("{path}: {error}");
        }
    }

    fn wants_file(&self, name: &str) -> bool {
        let globs = &self.options.file_globs;
        match globs.iter().rfind(|(glob, _)| glob.matches_tail(name)) {
            Some((_, includes)) => *includes,
            None => globs.first().is_none_or(|(_, includes)| !includes),
        }
    }

    fn wants_directory(&self, name: &str) -> bool {
        !self
            .options
            .excluded_directories
            .iter()
            .any(|glob| glob.matches_tail(name))
    }

    fn search_operand(&mut self, path: &str) {
        let directories = self.options.directories;
        if directories != Directories::Refuse
            && fs::metadata(path).is_ok_and(|found| found.is_dir())
        {
            if directories == Directories::Recurse && self.wants_directory(path) {
                self.search_directory(path);
            }
        } else if path == "-" || self.wants_file(path) {
            self.search_file(path, self.options.paths.len() > 1);
        }
    }

    fn search_directory(&mut self, directory: &str) {
        let entries = match files::list(if directory.is_empty() { "." } else { directory }) {
            Ok(entries) => entries,
            Err(error) => return self.fail(directory, error),
        };
        for (name, mut kind) in entries {
            if self.is_done() {
                return;
            }
            let path = files::join(directory, &name);
            if kind.is_symlink() && self.options.follows_links {
                match fs::metadata(&path) {
                    Ok(_) if files::is_loop(&files::join(".", &path)) => {
                        warn!("{path}: warning: recursive directory loop")
                    }
                    Ok(target) => kind = target.file_type(),
                    Err(error) => self.fail(&path, error),
                }
            }
            if kind.is_dir() && self.wants_directory(&name) {
                self.search_directory(&path);
            } else if kind.is_file() && self.wants_file(&name) && path != "-" {
                self.search_file(&path, true);
            }
        }
    }

    fn open(&self, path: &str) -> io::Result<Input> {
        // Searching the output file would match grep's own output, without end.
        if self.options.report == Report::Lines
            && self.options.max_count.is_none_or(|count| count > 1)
            && stdout::goes_to(path)
        {
            return Err(io::Error::other("input file is also the output"));
        }
        let mut input = Input::open(path)?;
        if self.options.decompresses && input.peek(2)? == gzip::MAGIC {
            input = Input::new(MultiGzDecoder::new(input));
        }
        Ok(input)
    }

    fn search_file(&mut self, path: &str, is_one_of_many: bool) {
        if self.is_done() {
            return;
        }
        let name = if path == "-" {
            &self.options.stdin_label
        } else {
            path
        };
        let shows_name = self.options.shows_names.unwrap_or(is_one_of_many);
        let search = Search::new(
            self.options,
            self.regex,
            name,
            shows_name,
            self.has_selected,
        );
        match self.open(path).and_then(|input| search.run(input)) {
            Ok(Searched { count, read_ahead }) => {
                self.has_selected |= count > 0;
                if path == "-" && !self.options.decompresses && self.options.report <= Report::Count
                {
                    stdio::unread(read_ahead);
                }
            }
            Err(error) => self.fail(name, error),
        }
    }
}
