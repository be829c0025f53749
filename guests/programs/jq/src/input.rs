//! The input files as one stream of values, which `input` and `inputs` share with the main loop.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use jaq_core::ValT;

use crate::options::Options;
use crate::value::Value;
use crate::{json, output};

type Values = Box<dyn Iterator<Item = Result<Value, String>>>;

thread_local! {
    static VALUES: RefCell<Option<Values>> = const { RefCell::new(None) };
    static FILE_NAME: RefCell<Option<String>> = const { RefCell::new(None) };
    static LINE_NUMBER: Cell<usize> = const { Cell::new(0) };
    static HAS_SKIPPED_FILE: Cell<bool> = const { Cell::new(false) };
}

pub fn open(options: &Options) {
    let (mut paths, is_raw, slurps) =
        (options.paths.clone(), options.has_raw_input, options.slurps);
    if paths.is_empty() {
        paths.push("-".into());
    }
    let mut text = BufReader::new(Text {
        paths: paths.into_iter(),
        is_raw,
        current: None,
        line: Cursor::default(),
    });
    let values: Values = match (is_raw, slurps) {
        (true, true) => Box::new(std::iter::once_with(|| {
            io::read_to_string(text)
                .map(Value::from)
                .map_err(|error| error.to_string())
        })),
        (true, false) => Box::new(std::iter::from_fn(move || {
            let mut line = String::new();
            match text.read_line(&mut line) {
                Ok(0) => None,
                Ok(_) => Some(Ok(line.strip_suffix('\n').unwrap_or(&line).into())),
                Err(error) => Some(Err(error.to_string())),
            }
        })),
        (false, _) => {
            let values = serde_json::Deserializer::from_reader(text).into_iter::<Value>();
            let mut values: Values =
                Box::new(values.map(|value| value.map_err(|error| error.to_string())));
            if options.streams {
                values = Box::new(values.flat_map(|value| match value {
                    Ok(value) => events(value, &[]).into_iter().map(Ok).collect(),
                    error => vec![error],
                }));
            }
            if slurps {
                Box::new(std::iter::once_with(|| values.collect()))
            } else {
                values
            }
        }
    };
    VALUES.set(Some(values));
}

/// `[PATH, LEAF]` for each leaf, and `[PATH]` after the last member of each array or object.
pub fn events(value: Value, path: &[Value]) -> Vec<Value> {
    let (mut all, mut last) = (Vec::new(), None);
    for (key, member) in value.clone().key_values().flatten() {
        all.extend(events(member, last.insert([path, &[key]].concat())));
    }
    all.push(match last {
        Some(last) => Value::from_iter([Value::from_iter(last)]),
        None => Value::from_iter([path.iter().cloned().collect(), value]),
    });
    all
}

pub fn next() -> Option<Result<Value, String>> {
    VALUES.with_borrow_mut(|values| values.as_mut()?.next())
}

/// None for stdin.
pub fn file_name() -> Option<String> {
    FILE_NAME.with_borrow(Clone::clone)
}

pub fn line_number() -> usize {
    LINE_NUMBER.get()
}

pub fn has_skipped_file() -> bool {
    HAS_SKIPPED_FILE.get()
}

/// The files' contents as UTF-8, with U+FFFD for invalid bytes and no byte order marks.
struct Text {
    paths: std::vec::IntoIter<String>,
    is_raw: bool,
    current: Option<BufReader<Box<dyn Read>>>,
    line: Cursor<Vec<u8>>,
}

impl Text {
    fn next_line(&mut self) -> io::Result<Vec<u8>> {
        loop {
            if let Some(file) = &mut self.current {
                if file.buffer().is_empty() {
                    // What came of earlier input must not wait for a slow producer.
                    output::flush();
                }
                let mut line = Vec::new();
                if file.read_until(b'\n', &mut line)? > 0 {
                    if LINE_NUMBER.replace(LINE_NUMBER.get() + 1) == 0
                        && line.starts_with("\u{feff}".as_bytes())
                    {
                        line.drain(..3);
                    }
                    let line = String::from_utf8(line).unwrap_or_else(|invalid| {
                        String::from_utf8_lossy(invalid.as_bytes()).into_owned()
                    });
                    return Ok(if self.is_raw {
                        line
                    } else {
                        json::standardise(line)
                    }
                    .into());
                }
            }
            self.current = None;
            let Some(path) = self.paths.next() else {
                return Ok(Vec::new());
            };
            let source: Box<dyn Read> = match path.as_str() {
                "-" => Box::new(cohab_guest::PipeReader::stdin()),
                _ => match File::open(&path) {
                    Ok(file) => Box::new(file),
                    Err(error) => {
                        output::warn(format_args!("jq: error: Could not open {path}: {error}\n"));
                        HAS_SKIPPED_FILE.set(true);
                        continue;
                    }
                },
            };
            self.current = Some(BufReader::with_capacity(64 * 1024, source));
            FILE_NAME.set((path != "-").then_some(path));
            LINE_NUMBER.set(0);
        }
    }
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            self.line = Cursor::new(self.next_line()?);
        }
        self.line.read(buffer)
    }
}
