//! `sort`, in memory and by bytes. On WASI, that of uutils 0.12 joins the last line of one file to
//! the first of the next, and crashes on `-c` and `-m`, which need threads.

mod key;

use std::cmp::Ordering;
use std::fs::File;
use std::io::{BufWriter, Write};

use uucore::error::{FromIo, UResult, USimpleError};

use crate::cli::{Arguments, BUFFER, read_into, with_stdout};
use key::Key;

const ORDERINGS: [&str; 11] = [
    "b,ignore-leading-blanks",
    "d,dictionary-order",
    "f,ignore-case",
    "g,general-numeric-sort",
    "h,human-numeric-sort",
    "i,ignore-nonprinting",
    "M,month-sort",
    "n,numeric-sort",
    "R,random-sort",
    "r,reverse",
    "V,version-sort",
];
/// The last three only tune how other implementations work.
const OPTIONS: [&str; 13] = [
    "c,",
    "C,",
    "check?",
    "k,key=",
    "o,output=",
    "s,stable",
    "t,field-separator=",
    "u,unique",
    "z,zero-terminated",
    "m,merge",
    "S,buffer-size=",
    "T,temporary-directory=",
    "parallel=",
];

/// A line or its encoded keys.
#[derive(Clone, Copy)]
struct Span {
    /// A copy of a few of its bytes, so that most comparisons avoid a cache miss.
    window: u64,
    start: usize,
    length: usize,
}

impl Span {
    fn new(start: usize, end: usize) -> Self {
        Self {
            window: 0,
            start,
            length: end - start,
        }
    }

    fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.start..][..self.length]
    }
}

/// Sorts by seven bytes at a time, going deeper only where those are equal.
fn sort_spans(spans: &mut [Span], bytes: &[u8]) {
    let mut groups = vec![(spans, 0)];
    while let Some((group, depth)) = groups.pop() {
        for span in group.iter_mut() {
            let rest = &span.of(bytes)[depth..];
            let window = rest.first_chunk().map_or_else(
                || {
                    rest.iter().enumerate().fold(0, |window, (index, &byte)| {
                        window | u64::from(byte) << (56 - 8 * index)
                    })
                },
                |&chunk| u64::from_be_bytes(chunk),
            );
            // The last byte is the number of bytes in the window, or 8 if more follow.
            span.window = window & !0xff | rest.len().min(8) as u64;
        }
        group.sort_unstable_by_key(|span| span.window);
        let ties = group.chunk_by_mut(|a, b| a.window == b.window);
        groups.extend(
            ties.filter(|tie| tie.len() > 1 && tie[0].window & 0xff == 8)
                .map(|tie| (tie, depth + 7)),
        );
    }
}

#[derive(PartialEq)]
enum Check {
    Aloud,
    Quietly,
}

struct Sorter {
    text: Vec<u8>,
    keys: Vec<Key>,
    is_reversed: bool,
    is_unique: bool,
    /// Whether lines with equal keys stay in their order, and are not compared whole.
    is_stable: bool,
}

impl Sorter {
    fn encode(&self, line: Span, out: &mut Vec<u8>) {
        self.keys
            .iter()
            .for_each(|key| key.encode(line.of(&self.text), out));
    }

    fn sort_whole(&self, lines: &mut [Span]) {
        if lines.len() > 1 {
            sort_spans(lines, &self.text);
        }
        if self.is_reversed {
            lines.reverse();
        }
    }

    fn sort(&self, lines: &mut Vec<Span>) {
        if self.keys.is_empty() {
            self.sort_whole(lines);
            if self.is_unique {
                lines.dedup_by(|a, b| a.of(&self.text) == b.of(&self.text));
            }
            return;
        }
        // Point each span at its line's encoded keys, and store the line's position after them.
        let mut encoded = Vec::new();
        for span in lines.iter_mut() {
            let (line, start) = (*span, encoded.len());
            self.encode(line, &mut encoded);
            *span = Span::new(start, encoded.len());
            encoded.extend((line.start as u64 | (line.length as u64) << 32).to_le_bytes());
        }
        sort_spans(lines, &encoded);
        for tie in
            lines.chunk_by_mut(|a, b| a.window == b.window && a.of(&encoded) == b.of(&encoded))
        {
            for span in tie.iter_mut() {
                let place = encoded[span.start + span.length..]
                    .first_chunk()
                    .map_or(0, |&place| u64::from_le_bytes(place));
                (span.start, span.length) = (place as u32 as usize, (place >> 32) as usize);
            }
            if self.is_stable {
                tie.sort_unstable_by_key(|line| line.start)
            } else {
                self.sort_whole(tie)
            }
            // From here on, a nonzero window marks a line whose keys repeat the previous line's.
            tie.iter_mut()
                .enumerate()
                .for_each(|(index, line)| line.window = index as u64);
        }
        lines.retain(|line| !self.is_unique || line.window == 0);
    }

    fn with_keys(&self, line: Span) -> (Span, Vec<u8>) {
        let mut keys = Vec::new();
        self.encode(line, &mut keys);
        (line, keys)
    }

    fn compare(&self, a: &(Span, Vec<u8>), b: &(Span, Vec<u8>)) -> Ordering {
        let order = a.1.cmp(&b.1);
        if order.is_ne() || (self.is_stable && !self.keys.is_empty()) {
            return order;
        }
        let (a, b) = if self.is_reversed { (b, a) } else { (a, b) };
        a.0.of(&self.text).cmp(b.0.of(&self.text))
    }

    fn compare_lines(&self, a: Span, b: Span) -> Ordering {
        self.compare(&self.with_keys(a), &self.with_keys(b))
    }

    fn is_in_order(&self, a: Span, b: Span) -> bool {
        let order = self.compare_lines(a, b);
        order.is_lt() || (order.is_eq() && !self.is_unique)
    }

    /// Keeps the order within each file, sorted or not. Of equal lines, the earlier file's is first.
    fn merge(&self, files: &[&[Span]]) -> Vec<Span> {
        let (first, second) = match files {
            [] | [_] => return files.concat(),
            _ => files.split_at(files.len() / 2),
        };
        let keyed = |files| {
            self.merge(files)
                .into_iter()
                .map(|line| self.with_keys(line))
                .peekable()
        };
        let (mut first, mut second) = (keyed(first), keyed(second));
        let next = || match first.peek() {
            Some(a) => second
                .next_if(|b| self.compare(b, a).is_lt())
                .or_else(|| first.next()),
            None => second.next(),
        };
        std::iter::from_fn(next).map(|(line, _)| line).collect()
    }
}

pub fn run() -> UResult<()> {
    let arguments = Arguments::parse(&[&ORDERINGS[..], &OPTIONS].concat(), 2);
    let trouble = |message: String| USimpleError::new(2, message);
    let global: String = ORDERINGS
        .iter()
        .filter(|option| arguments.has(&option[2..]))
        .map(|option| &option[..1])
        .collect();
    let separator = match arguments.value("field-separator").map(str::as_bytes) {
        None => None,
        Some(b"\\0") => Some(0),
        Some(&[byte]) => Some(byte),
        Some(other) => {
            return Err(trouble(format!(
                "the separator '{}' is not one character",
                other.escape_ascii()
            )));
        }
    };
    let mut sources = arguments.values("key");
    if sources.is_empty() && !matches!(&*global, "" | "r") {
        sources.push("1");
    }
    let keys = sources
        .iter()
        .map(|source| Key::parse(source, &global, separator))
        .collect::<UResult<Vec<_>>>()?;

    let terminator = if arguments.has("zero-terminated") {
        0
    } else {
        b'\n'
    };
    let (paths, mut text) = (arguments.operands_or("-"), Vec::new());
    let check = match arguments.in_order(&["c", "C", "check"]).pop() {
        None => None,
        Some(("C", _) | (_, "quiet" | "silent")) => Some(Check::Quietly),
        Some((_, "" | "diagnose-first")) => Some(Check::Aloud),
        Some((_, other)) => {
            return Err(trouble(format!("invalid argument '{other}' for '--check'")));
        }
    };
    if check.is_some() && (paths.len() > 1 || arguments.value("output").is_some()) {
        return Err(trouble("-c and -C take one input, and no -o".into()));
    }
    let mut ends = Vec::new();
    for path in &paths {
        read_into(&mut text, path).map_err(|error| trouble(format!("cannot read: {error}")))?;
        text.extend(
            text.last()
                .is_some_and(|&last| last != terminator)
                .then_some(terminator),
        );
        ends.push(text.len());
    }
    let mut lines = Vec::with_capacity(memchr::memchr_iter(terminator, &text).count());
    let mut start = 0;
    for end in memchr::memchr_iter(terminator, &text) {
        lines.push(Span::new(std::mem::replace(&mut start, end + 1), end));
    }
    let is_unique = arguments.has("unique");
    let sorter = Sorter {
        text,
        keys,
        is_reversed: global.contains('r'),
        is_unique,
        is_stable: is_unique || arguments.has("stable"),
    };

    if let Some(check) = check {
        return match lines
            .windows(2)
            .position(|pair| !sorter.is_in_order(pair[0], pair[1]))
        {
            None => Ok(()),
            Some(_) if check == Check::Quietly => Err(1.into()),
            Some(index) => {
                let line = String::from_utf8_lossy(lines[index + 1].of(&sorter.text));
                Err(USimpleError::new(
                    1,
                    format!("{}:{}: disorder: {line}", paths[0], index + 2),
                ))
            }
        };
    }
    if arguments.has("merge") {
        let file = |line: &Span| ends.partition_point(|&end| end <= line.start);
        let files: Vec<_> = lines.chunk_by(|a, b| file(a) == file(b)).collect();
        lines = sorter.merge(&files);
        if is_unique {
            lines.dedup_by(|a, b| sorter.compare_lines(*a, *b).is_eq());
        }
    } else {
        sorter.sort(&mut lines);
    }
    let print = |out: &mut dyn Write| {
        lines
            .iter()
            .try_for_each(|line| out.write_all(&sorter.text[line.start..][..=line.length]))?;
        out.flush()
    };
    match arguments.value("output") {
        Some(path) => File::create(path)
            .and_then(|file| print(&mut BufWriter::with_capacity(BUFFER, file)))
            .map_err_context(|| path.into()),
        None => with_stdout(|out| Ok(print(out)?)),
    }
    .map_err(|error| trouble(error.to_string()))
}
