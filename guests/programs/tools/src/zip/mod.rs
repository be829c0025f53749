//! `zip` and `unzip`, with Info-ZIP's output and exit codes.

mod create;
mod extract;

use std::fs::File;
use std::io::BufReader;

use anyhow::Result;
use zip::ZipArchive;

use crate::common::Tool;
use crate::common::files::Glob;

pub const ZIP: Tool = Tool {
    name: "zip",
    main: create::main,
    failure: 16,
    usage: "Usage: zip [-r -q -j -y -D -X -@ -0..-9] ARCHIVE FILE... [-x PATTERN...] [-i PATTERN...]\n       \
            zip -d [-q] ARCHIVE PATTERN...\n",
};

pub const UNZIP: Tool = Tool {
    name: "unzip",
    main: extract::main,
    failure: 10,
    usage: "Usage: unzip [-l | -t | -p | -Z1] [-q -o -n -j] ARCHIVE [PATTERN...] [-x PATTERN...] [-d DIRECTORY]\n",
};

type Archive = ZipArchive<BufReader<File>>;

fn open(path: &str) -> Result<Archive> {
    Ok(ZipArchive::new(BufReader::new(File::open(path)?))?)
}

/// Patterns for members' names, which remember whether they ever matched.
#[derive(Default)]
struct Patterns(Vec<(String, Glob, bool)>);

impl Patterns {
    fn add(&mut self, text: &str) -> Result<()> {
        self.0.push((text.into(), Glob::new(text)?, false));
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn matches(&mut self, name: &str) -> bool {
        let mut any = false;
        for (text, glob, has_matched) in &mut self.0 {
            if text == name || glob.matches(name) {
                (*has_matched, any) = (true, true);
            }
        }
        any
    }

    fn unmatched(&self) -> impl Iterator<Item = &str> {
        let unmatched = self.0.iter().filter(|(.., has_matched)| !has_matched);
        unmatched.map(|(text, ..)| text.as_str())
    }
}
