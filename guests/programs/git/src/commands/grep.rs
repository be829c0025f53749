//! `git grep`.

use bstr::ByteSlice;

use crate::args::Args;
use crate::changes::{self, Untracked};
use crate::failure::{Result, succeed_if};
use crate::file::{EXECUTABLE, File, REGULAR, is_binary};
use crate::output;
use crate::regex::{self, Regex, Syntax};
use crate::repo::Repo;
use crate::revisions;

const OPTIONS: &str = "
    e= line-number|n ignore-case|i word-regexp|w invert-match|v files-with-matches|l|name-only
    files-without-match|L count|c only-matching|o quiet|q h H I text|a null|z max-count|m=
    after-context|A= before-context|B= context|C|#= cached untracked full-name recursive|r
    basic-regexp|G perl-regexp|P color? no-color";

pub fn run(words: Vec<String>) -> Result {
    let args = &Args::parse("grep", words, &[OPTIONS, regex::OPTIONS])?;
    args.allow("color", &["never", "auto"])?;
    let repo = &Repo::open()?;
    let (mut patterns, mut operands, mut paths) =
        (args.values("e"), &args.operands[..], args.paths.as_deref());
    if patterns.is_empty() {
        // `--` may also come before a pattern that starts with a dash.
        if let ([], Some(rest)) = (operands, paths) {
            let end = rest
                .iter()
                .skip(1)
                .position(|word| word == "--")
                .map(|end| end + 1);
            (operands, paths) = (
                &rest[..end.unwrap_or(rest.len())],
                end.map(|end| &rest[end + 1..]),
            );
        }
        let [pattern, rest @ ..] = operands else {
            fatal!("no pattern given")
        };
        (patterns, operands) = (vec![pattern.as_str()], rest);
    }
    let (trees, spec) = revisions::split(repo, operands, paths)?;
    let (spec, mut search) = (spec.or_here(repo), Search::new(args, &patterns)?);
    let mut sources = Vec::new();
    for name in trees {
        let files = changes::files_in_tree(repo, Some(revisions::tree(repo, name)?), &spec)?;
        sources.push((format!("{name}:"), files));
    }
    if trees.is_empty() {
        let mut files = changes::files_in_index(repo, &spec)?;
        if args.has("untracked") {
            let paths = changes::scan(repo, &spec, Untracked::All)?.1;
            files.extend(
                paths
                    .iter()
                    .filter_map(|p| File::from_disk(p, &repo.on_disk(p).ok()?).ok()),
            );
            files.sort_by(|a, b| a.path.cmp(&b.path));
        }
        files
            .iter_mut()
            .for_each(|file| file.is_on_disk = !args.has("cached"));
        sources.push((String::new(), files));
    }
    let (quoting, mut is_found) = (repo.quoting(args.has("null")), false);
    for (prefix, files) in sources {
        for file in files
            .iter()
            .filter(|file| [REGULAR, EXECUTABLE].contains(&file.mode))
        {
            let content = match file.is_on_disk {
                // A tracked file may have been deleted.
                true => std::fs::read(repo.on_disk(&file.path)?).ok(),
                false => Some(file.read(Some(repo))?),
            };
            let name = if args.has("full-name") {
                file.path.clone()
            } else {
                repo.relative(&file.path)
            };
            let name = format!("{prefix}{}", quoting.quote(&name));
            is_found |= content.is_some_and(|content| search.file(&name, &content));
            if is_found && args.has("quiet") {
                return Ok(());
            }
        }
    }
    succeed_if(is_found)
}

struct Search<'a> {
    args: &'a Args,
    regex: Regex,
    before: usize,
    after: usize,
    limit: usize,
    has_printed: bool,
}

impl<'a> Search<'a> {
    fn new(args: &'a Args, patterns: &[&str]) -> Result<Self> {
        let lines = patterns.iter().flat_map(|pattern| pattern.split('\n'));
        let each: Result<Vec<_>> = lines
            .map(|line| Syntax::chosen(args).translate(line))
            .collect();
        let mut pattern = each?.join("|");
        if args.has("word-regexp") {
            pattern = format!(r"\b{{start-half}}(?:{pattern})\b{{end-half}}");
        }
        let context = args.number("context")?;
        Ok(Self {
            args,
            regex: regex::build(&pattern, args.has("ignore-case"))?,
            before: args.number("before-context")?.or(context).unwrap_or(0),
            after: args.number("after-context")?.or(context).unwrap_or(0),
            limit: args.number("max-count")?.unwrap_or(usize::MAX),
            has_printed: false,
        })
    }

    /// Returns whether the file counts as found.
    fn file(&mut self, name: &str, content: &[u8]) -> bool {
        let (args, inverts) = (self.args, self.args.has("invert-match"));
        let is_binary = !args.has("text") && is_binary(content);
        if is_binary && args.has("I") {
            return false;
        }
        // Most files have no match, which one search of the whole shows sooner.
        let lines: Vec<&[u8]> = match inverts || self.regex.is_match(content) {
            true => content
                .lines_with_terminator()
                .map(|line| line.strip_suffix(b"\n").unwrap_or(line))
                .collect(),
            false => Vec::new(),
        };
        let hits = (0..lines.len()).filter(|&index| self.regex.is_match(lines[index]) != inverts);
        let hits: Vec<_> = hits.take(self.limit).collect();
        let is_found = hits.is_empty() == args.has("files-without-match");
        let end = |usual| if args.has("null") { '\0' } else { usual };
        if !is_found || args.has("quiet") {
        } else if args.has("files-with-matches") || args.has("files-without-match") {
            put!("{name}{}", end('\n'));
        } else if args.has("count") {
            say!("{}{}", self.label(name, end(':')), hits.len());
        } else if is_binary {
            say!("Binary file {name} matches");
        } else {
            self.print_lines(name, &lines, &hits);
        }
        is_found
    }

    fn label(&self, name: &str, separator: char) -> String {
        match self.args.last_of(&["h", "H"]) {
            Some("h") => String::new(),
            _ => format!("{name}{separator}"),
        }
    }

    fn print_lines(&mut self, name: &str, lines: &[&[u8]], hits: &[usize]) {
        let mut next = None;
        for &hit in hits {
            let start = hit.saturating_sub(self.before).max(next.unwrap_or(0));
            if self.has_printed && next != Some(start) && (self.before > 0 || self.after > 0) {
                say!("--");
            }
            let end = lines
                .len()
                .min(hit.saturating_add(self.after).saturating_add(1));
            for (index, line) in lines.iter().enumerate().take(end).skip(start) {
                let separator = match hits.binary_search(&index) {
                    _ if self.args.has("null") => '\0',
                    Ok(_) => ':',
                    Err(_) => '-',
                };
                let mut label = self.label(name, separator);
                if self.args.has("line-number") {
                    label += &format!("{}{separator}", index + 1);
                }
                let print = |part: &[u8]| output::write(&[label.as_bytes(), part, b"\n"].concat());
                match self.args.has("only-matching") {
                    true => self
                        .regex
                        .find_iter(*line)
                        .filter(|m| !m.is_empty())
                        .for_each(|m| print(&line[m.range()])),
                    false => print(line),
                }
            }
            (next, self.has_printed) = (Some(end), true);
        }
    }
}
