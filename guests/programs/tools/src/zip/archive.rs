//! Opening an archive, and picking its members.

use std::fs::File;
use std::io::BufReader;

use anyhow::Result;
use zip::ZipArchive;

use crate::common::files::Glob;

pub type Archive = ZipArchive<BufReader<File>>;

pub fn open(path: &str) -> Result<Archive> {
    Ok(ZipArchive::new(BufReader::new(File::open(path)?))?)
}

/// Patterns for members' names, which remember whether they ever matched.
#[derive(Default)]
pub struct Patterns(Vec<(String, Glob, bool)>);

impl Patterns {
    pub fn add(&mut self, text: &str) -> Result<()> {
        self.0.push((text.into(), Glob::new(text)?, false));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&mut self, name: &str) -> bool {
        let mut any = false;
        for (text, glob, has_matched) in &mut self.0 {
            if text == name || glob.matches(name) {
                (*has_matched, any) = (true, true);
            }
        }
        any
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &str> {
        let unmatched = self.0.iter().filter(|(.., has_matched)| !has_matched);
        unmatched.map(|(text, ..)| text.as_str())
    }
}
