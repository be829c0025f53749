//! Applies one file's patch, with GNU patch's messages, backups and reject files.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io::ErrorKind;

use anyhow::{Context, Result};
use bstr::ByteSlice;
use cohab_guest::modes;

use super::hunk::{self, Mark, Subject};
use super::options::Options;
use super::parse::{Name, Operation, Patch};
use super::target::{choose, path_of, remove, write};
use crate::common::stdout;
use crate::put;

pub struct Patcher<'a> {
    options: &'a Options,
    backed_up: HashSet<String>,
    /// Reject files and `-o`, to which later patches add.
    collected: HashMap<String, Vec<u8>>,
}

#[derive(Default)]
struct Patched {
    contents: Vec<u8>,
    rejects: Vec<u8>,
    failures: usize,
    is_inexact: bool,
    is_skipped: bool,
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

fn quoted(path: &str) -> String {
    if path.contains(' ') {
        format!("'{path}'")
    } else {
        path.to_owned()
    }
}

impl<'a> Patcher<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            backed_up: HashSet::new(),
            collected: HashMap::new(),
        }
    }

    fn tell(&self, message: &str) {
        if self.options.output.as_deref() == Some("-") {
            eprintln!("{message}")
        } else {
            put!("{message}\n")
        }
    }

    fn mention(&self, message: &str) {
        if !self.options.is_silent {
            self.tell(message);
        }
    }

    /// False if any of it could not be applied.
    pub fn apply(&mut self, mut patch: Patch) -> Result<bool> {
        let options = self.options;
        if options.reverses {
            patch.reverse();
        }
        if options.is_verbose {
            self.quote_leading(&patch);
        }
        if patch.strips_cr {
            self.mention("(Stripping trailing CRs from patch; use --binary to disable.)");
        }
        let Some((source, target)) = choose(options, &patch) else {
            self.report_no_file(&patch);
            return Ok(false);
        };
        if patch.operation == Operation::Binary {
            self.tell(&format!(
                "File {target}: git binary diffs are not supported."
            ));
            return Ok(false);
        }
        if fs::symlink_metadata(&source).is_ok_and(|found| !found.is_file()) {
            self.tell(&format!(
                "File {source} is not a regular file -- refusing to patch"
            ));
            return Ok(false);
        }
        let original = match fs::read(&source) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.with_context(|| format!("Can't read {source}"))?),
        };
        let contradiction = match &original {
            Some(contents) if patch.old.is_absent && !contents.is_empty() => {
                Some(("create", "already exists"))
            }
            None if patch.new.is_absent => Some(("delete", "does not exist")),
            _ => None,
        };
        if let Some((verb, fact)) = contradiction {
            let reversed = if options.reverses {
                ", when reversed,"
            } else {
                ""
            };
            let doubt =
                format!("The next patch{reversed} would {verb} the file {source},\nwhich {fact}!");
            if options.forces {
                self.mention(&format!("{doubt}  Applying it anyway."));
            } else if self.agrees_to_reverse(&doubt) {
                patch.reverse();
            } else {
                self.report_ignored(patch.hunks.len());
                return Ok(false);
            }
        }
        let written = options.output.as_ref().unwrap_or(&target);
        let origin = match patch.operation {
            _ if *written == source => String::new(),
            Operation::Rename => format!(" (renamed from {source})"),
            Operation::Copy => format!(" (copied from {source})"),
            _ => format!(" (read from {source})"),
        };
        self.mention(&format!(
            "{} file {}{origin}",
            if options.is_dry_run {
                "checking"
            } else {
                "patching"
            },
            quoted(written)
        ));

        let patched = self.apply_hunks(&mut patch, original.as_deref().unwrap_or_default());
        let is_left_over =
            patch.new.is_absent && !patched.contents.is_empty() && !patched.is_skipped;
        if is_left_over {
            self.mention(&format!(
                "Not deleting file {target} as content differs from patch"
            ));
        }
        if !options.is_dry_run && !patched.is_skipped {
            self.save(&patch, (&source, &target), original.as_deref(), &patched)?;
        }
        if patched.failures > 0 {
            self.reject(&patch, written, &patched)?;
        }
        Ok(patched.failures == 0 && !is_left_over)
    }

    fn agrees_to_reverse(&self, doubt: &str) -> bool {
        let Options {
            reverses,
            is_forward_only,
            is_batch,
            ..
        } = *self.options;
        let answer = match (is_forward_only, is_batch) {
            (true, _) => "Skipping patch.".to_owned(),
            (false, true) => format!("{} -R.", if reverses { "Ignoring" } else { "Assuming" }),
            (false, false) => format!(
                "{} -R? [n] \nApply anyway? [n] \nSkipping patch.",
                if reverses { "Ignore" } else { "Assume" }
            ),
        };
        self.tell(&format!("{doubt}  {answer}"));
        is_batch && !is_forward_only
    }

    fn apply_hunks(&self, patch: &mut Patch, original: &[u8]) -> Patched {
        let options = self.options;
        let mut subject = Subject {
            lines: original.lines_with_terminator().collect(),
            done: 0,
            ignores_spaces: options.ignores_spaces,
        };
        let mut patched = Patched::default();
        // How far from their stated places hunks are found, and how much the file has grown.
        let (mut offset, mut growth) = (0, 0);
        for index in 0..patch.hunks.len() {
            let (before, after) = patch.hunks[index].context();
            let mut found = None;
            for fuzz in 0..=options.fuzz.min(before.max(after)) {
                let locate = |hunk: &hunk::Hunk| {
                    hunk.locate(&subject, hunk.old_start.saturating_add_signed(offset), fuzz)
                        .map(|start| (start, fuzz))
                };
                if patched.is_skipped || found.is_some() {
                    break;
                }
                found = locate(&patch.hunks[index]);
                if found.is_none() && index == 0 && !options.forces {
                    let mut reversed = patch.hunks[0].clone();
                    reversed.reverse();
                    let Some(place) = locate(&reversed) else {
                        continue;
                    };
                    let kind = if options.reverses {
                        "Unreversed"
                    } else {
                        "Reversed (or previously applied)"
                    };
                    patched.is_skipped =
                        !self.agrees_to_reverse(&format!("{kind} patch detected!"));
                    if !patched.is_skipped {
                        patch.reverse();
                        (found, patched.is_inexact) = (Some(place), true);
                    }
                }
            }
            let (hunk, number) = (&patch.hunks[index], index + 1);
            let line_of = |start: usize| start.saturating_add_signed(growth) + 1;
            let Some((start, fuzz)) = found.filter(|_| !patch.old.is_absent || original.is_empty())
            else {
                hunk.write(growth, &mut patched.rejects);
                patched.failures += 1;
                if !patched.is_skipped {
                    let has_cr = |line: &[u8]| line.ends_with(b"\r\n");
                    let ends = hunk
                        .without(Mark::Added)
                        .next()
                        .zip(subject.lines.get(hunk.old_start).or(subject.lines.last()));
                    let hint = if ends.is_some_and(|(ours, theirs)| has_cr(ours) != has_cr(theirs))
                    {
                        " (different line endings)"
                    } else {
                        ""
                    };
                    self.mention(&format!(
                        "Hunk #{number} FAILED at {}{hint}.",
                        line_of(hunk.old_start)
                    ));
                }
                continue;
            };
            offset = start as isize - hunk.old_start as isize;
            patched.is_inexact |= offset != 0 || fuzz > 0;
            if offset != 0 || fuzz > 0 || options.is_verbose {
                let fuzz = if fuzz > 0 {
                    format!(" with fuzz {fuzz}")
                } else {
                    String::new()
                };
                let offset = if offset == 0 {
                    String::new()
                } else {
                    format!(" (offset {offset} line{})", plural(offset as usize))
                };
                self.mention(&format!(
                    "Hunk #{number} succeeded at {}{fuzz}{offset}.",
                    line_of(start)
                ));
            }
            hunk.apply(&mut subject, start, &mut patched.contents);
            growth += hunk.without(Mark::Removed).count() as isize
                - hunk.without(Mark::Added).count() as isize;
        }
        subject.lines[subject.done..]
            .iter()
            .for_each(|line| hunk::append(&mut patched.contents, line));
        patched
    }

    fn save(
        &mut self,
        patch: &Patch,
        (source, target): (&str, &str),
        original: Option<&[u8]>,
        patched: &Patched,
    ) -> Result<()> {
        let options = self.options;
        if let Some(output) = &options.output {
            // As in GNU patch, the output file is private, since its contents may be.
            if output != "-" && !fs::exists(output)? {
                write(output, b"", Some(0o600))?;
            }
            return self.collect(output, &patched.contents);
        }
        let old_mode = original.map(|_| modes::get(source)).transpose();
        let old_mode = old_mode.with_context(|| format!("Can't read {source}"))?;
        let is_mismatch = patched.is_inexact || patched.failures > 0;
        if (options.backs_up || options.backs_up_mismatch && is_mismatch)
            && self.backed_up.insert(target.to_owned())
        {
            write(
                &format!("{target}{}", options.backup_suffix),
                original.unwrap_or_default(),
                old_mode,
            )?;
        }
        if patched.contents.is_empty() && (patch.new.is_absent || options.removes_empty) {
            return original.map_or(Ok(()), |_| remove(source));
        }
        if original.is_some() || patched.failures == 0 {
            write(target, &patched.contents, patch.new.mode.or(old_mode))?;
        }
        if patch.operation == Operation::Rename && source != target {
            remove(source)?;
        }
        Ok(())
    }

    fn collect(&mut self, path: &str, more: &[u8]) -> Result<()> {
        if path == "-" {
            stdout::write(more);
            return Ok(());
        }
        let contents = self.collected.entry(path.to_owned()).or_default();
        contents.extend_from_slice(more);
        fs::write(path, contents).with_context(|| format!("Can't write {path}"))
    }

    fn reject(&mut self, patch: &Patch, written: &str, patched: &Patched) -> Result<()> {
        let (total, fate) = (
            patch.hunks.len(),
            if patched.is_skipped {
                "ignored"
            } else {
                "FAILED"
            },
        );
        let summary = format!(
            "{} out of {total} hunk{} {fate}",
            patched.failures,
            plural(total)
        );
        let path = self
            .options
            .reject_file
            .clone()
            .unwrap_or(format!("{written}.rej"));
        if self.options.is_dry_run || path == "-" {
            self.tell(&summary);
            return Ok(());
        }
        self.tell(&format!(
            "{summary} -- saving rejects to file {}",
            quoted(&path)
        ));
        let title = |name: &Name| {
            format!(
                "{}{}",
                path_of(self.options, name)
                    .as_deref()
                    .unwrap_or("/dev/null"),
                name.stamp
            )
        };
        let header = format!("--- {}\n+++ {}\n", title(&patch.old), title(&patch.new));
        self.collect(&path, &[header.as_bytes(), &patched.rejects].concat())
    }

    fn report_no_file(&self, patch: &Patch) {
        self.mention(&format!(
            "can't find file to patch at input line {}",
            patch.line_number
        ));
        self.mention(match self.options.strip {
            Some(_) => "Perhaps you used the wrong -p or --strip option?",
            None => "Perhaps you should have used the -p or --strip option?",
        });
        self.quote_leading(patch);
        if self.options.forces || self.options.is_batch {
            self.tell("No file to patch.  Skipping patch.");
        } else {
            self.tell("File to patch: \nSkip this patch? [y] ");
            self.mention("Skipping patch.");
        }
        self.report_ignored(patch.hunks.len());
    }

    fn quote_leading(&self, patch: &Patch) {
        if !patch.leading.is_empty() {
            let quoted: String = patch
                .leading
                .iter()
                .map(|line| format!("|{}", line.as_bstr()))
                .collect();
            let rule = "-".repeat(26);
            self.tell(&format!(
                "The text leading up to this was:\n{rule}\n{quoted}{rule}"
            ));
        }
    }

    fn report_ignored(&self, count: usize) {
        if count > 0 {
            self.tell(&format!(
                "{count} out of {count} hunk{} ignored",
                plural(count)
            ));
        }
    }
}
