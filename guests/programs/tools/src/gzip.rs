//! `gzip`, `gunzip` and `zcat`.

use std::fs::{self, Metadata};
use std::io::{self, Read, Write};

use anyhow::{Context, Result, ensure};
use cohab_guest::modes;
use flate2::bufread::GzDecoder;
use flate2::{Compression, GzBuilder};
use lexopt::prelude::*;

use crate::common::args::{self, Values};
use crate::common::files::{self, Replacement};
use crate::common::input::Input;
use crate::common::stdout::Stdout;
use crate::common::{Tool, time};
use crate::{say, warn};

pub const TOOL: Tool = Tool {
    name: "gzip",
    main,
    failure: 1,
    usage: "Usage: gzip [OPTION]... [FILE]...\nOptions: -c -d -f -k -l -n -q -r -t -v -1 ... -9  -S SUFFIX\n",
};

pub const MAGIC: &[u8] = &[0x1f, 0x8b];
const WARNING: u8 = 2;
const UNIX: u8 = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    #[default]
    Compress,
    Decompress,
    Test,
    List,
}

#[derive(Default)]
struct Gzip {
    mode: Mode,
    level: Compression,
    suffix: String,
    to_stdout: bool,
    keeps: bool,
    forces: bool,
    recurses: bool,
    omits_name: bool,
    is_quiet: bool,
    is_verbose: bool,
    /// For `-l`: each file's size, its size when decompressed, and the size of its header.
    listed: Vec<[u64; 3]>,
    exit_code: u8,
}

fn main(args: Vec<String>) -> Result<u8> {
    let mut gzip = Gzip {
        suffix: ".gz".into(),
        ..Gzip::default()
    };
    let mut paths = Vec::new();
    let mut parser = args::parser(args);
    while let Some(arg) = parser.next()? {
        match arg {
            Short('c') | Long("stdout" | "to-stdout") => gzip.to_stdout = true,
            Short('d') | Long("decompress" | "uncompress") => {
                gzip.mode = gzip.mode.max(Mode::Decompress)
            }
            Short('t') | Long("test") => gzip.mode = gzip.mode.max(Mode::Test),
            Short('l') | Long("list") => gzip.mode = Mode::List,
            Short('f') | Long("force") => gzip.forces = true,
            Short('k') | Long("keep") => gzip.keeps = true,
            Short('n') | Long("no-name") => gzip.omits_name = true,
            Short('q') | Long("quiet") => (gzip.is_quiet, gzip.is_verbose) = (true, false),
            Short('v') | Long("verbose") => (gzip.is_quiet, gzip.is_verbose) = (false, true),
            Short('r') | Long("recursive") => gzip.recurses = true,
            Short('S') | Long("suffix") => gzip.suffix = parser.text()?,
            Short(level @ '1'..='9') => gzip.level = Compression::new(level as u32 - '0' as u32),
            Long("fast") => gzip.level = Compression::fast(),
            Long("best") => gzip.level = Compression::best(),
            Value(path) => paths.push(path.string()?),
            _ => return Err(args::unsupported(arg)),
        }
    }
    ensure!(!gzip.suffix.is_empty(), "invalid suffix ''");
    ensure!(
        gzip.mode != Mode::List || !gzip.is_verbose,
        "unsupported option '-v' with '-l'"
    );
    if paths.is_empty() {
        paths.push("-".into());
    }
    paths.iter().for_each(|path| gzip.visit(path));
    if gzip.listed.len() > 1 && !gzip.is_quiet {
        let total = |column: usize| gzip.listed.iter().map(|sizes| sizes[column]).sum();
        list(
            [total(0), total(1), gzip.listed[gzip.listed.len() - 1][2]],
            "(totals)",
        );
    }
    Ok(gzip.exit_code)
}

impl Gzip {
    fn visit(&mut self, path: &str) {
        if let Err(error) = self.process(path) {
            warn!("{}: {error:#}", if path == "-" { "stdin" } else { path });
            self.exit_code = TOOL.failure;
        }
    }

    fn skip(&mut self, path: &str, reason: &str) {
        if !self.is_quiet {
            warn!("{path} {reason}");
        }
        if self.exit_code == 0 {
            self.exit_code = WARNING;
        }
    }

    fn plain_name(&self, path: &str) -> Option<String> {
        let tar = || path.strip_suffix(".tgz").map(|stem| format!("{stem}.tar"));
        path.strip_suffix(&self.suffix)
            .or_else(|| path.strip_suffix(".gz"))
            .map(str::to_owned)
            .or_else(tar)
    }

    fn process(&mut self, path: &str) -> Result<()> {
        if path == "-" {
            return self.convert(path, None, &mut Stdout);
        }
        let compresses = self.mode == Mode::Compress;
        let suffixed = format!("{path}{}", self.suffix);
        let path = if !compresses && !fs::exists(path)? && fs::exists(&suffixed)? {
            &suffixed
        } else {
            path
        };
        let metadata = fs::metadata(path)?;
        if metadata.is_dir() {
            if !self.recurses {
                self.skip(path, "is a directory -- ignored");
                return Ok(());
            }
            for (name, kind) in files::list(path)? {
                if kind.is_dir() || self.plain_name(&name).is_none() == compresses {
                    self.visit(&files::join(path, &name));
                }
            }
            return Ok(());
        }
        if self.to_stdout || self.mode > Mode::Decompress {
            self.convert(path, Some(&metadata), &mut Stdout)?;
            if self.is_verbose && self.mode <= Mode::Decompress {
                eprintln!("{path}:\t -- replaced with stdout");
            }
            return Ok(());
        }
        ensure!(
            self.forces || !fs::symlink_metadata(path)?.is_symlink(),
            "is a symbolic link; -f follows it"
        );
        if !self.forces && files::status(path, true)?.st_nlink > 1 {
            self.skip(path, "has other links -- ignored");
            return Ok(());
        }
        let target = match (compresses, self.plain_name(path)) {
            (true, Some(_)) if !self.forces => {
                if !self.is_quiet {
                    warn!("{path} already has {} suffix -- unchanged", self.suffix);
                }
                return Ok(());
            }
            (true, _) => suffixed.clone(),
            (false, Some(plain)) => plain,
            (false, None) => {
                self.skip(path, "has an unknown suffix -- ignored");
                return Ok(());
            }
        };
        if !self.forces && fs::symlink_metadata(&target).is_ok() {
            self.skip(&target, "already exists; not overwritten");
            return Ok(());
        }
        let mode = Some(modes::get(path)?);
        let mut draft = Replacement::with_mode(&target, mode).with_context(|| target.clone())?;
        self.convert(path, Some(&metadata), &mut draft)?;
        draft.set_modified(metadata.modified()?)?;
        draft.commit()?;
        if self.is_verbose {
            eprintln!(
                "{path}:\t -- {} {target}",
                if self.keeps {
                    "created"
                } else {
                    "replaced with"
                }
            );
        }
        Ok(if self.keeps {
            Ok(())
        } else {
            fs::remove_file(path)
        }?)
    }

    fn convert(
        &mut self,
        path: &str,
        metadata: Option<&Metadata>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let mut input = Input::open(path)?;
        match self.mode {
            Mode::Compress => {
                let mut header = GzBuilder::new().operating_system(UNIX);
                if let Some(metadata) = metadata.filter(|_| !self.omits_name) {
                    header = header
                        .filename(files::base_name(path))
                        .mtime(time::modified(metadata).as_second().try_into().unwrap_or(0));
                }
                let mut encoder = header.write(out, self.level);
                input.copy_to(&mut encoder)?;
                encoder.finish()?;
            }
            Mode::Decompress if self.forces && self.to_stdout && input.peek(2)? != MAGIC => {
                input.copy_to(out)?
            }
            Mode::Decompress => drop(self.decompress(path, input, out)?),
            Mode::Test => {
                self.decompress(path, input, &mut io::sink())?;
                if self.is_verbose {
                    eprintln!("{path}:\t OK");
                }
            }
            Mode::List => {
                let size = metadata.context("-l needs a file")?.len();
                let (plain_size, overhead) = self.decompress(path, input, &mut io::sink())?;
                if self.listed.is_empty() && !self.is_quiet {
                    say!(
                        "{:>19} {:>19}  ratio uncompressed_name",
                        "compressed",
                        "uncompressed"
                    );
                }
                self.listed.push([size, plain_size, overhead]);
                list(
                    [size, plain_size, overhead],
                    &self.plain_name(path).unwrap_or(path.into()),
                );
            }
        }
        Ok(())
    }

    /// Returns the size of the output, and that of a header and trailer.
    fn decompress(
        &mut self,
        path: &str,
        mut input: Input,
        out: &mut dyn Write,
    ) -> Result<(u64, u64)> {
        ensure!(!input.is_at_end()?, "unexpected end of file");
        ensure!(input.peek(2)? == MAGIC, "not in gzip format");
        let (mut size, mut overhead, mut buffer) = (0, 0, vec![0; 64 * 1024]);
        while input.peek(2)? == MAGIC {
            let mut member = GzDecoder::new(&mut input);
            while let length @ 1.. = member.read(&mut buffer)? {
                out.write_all(&buffer[..length])?;
                size += length as u64;
            }
            overhead = 18
                + member
                    .header()
                    .and_then(|header| header.filename())
                    .map_or(0, |name| name.len() as u64 + 1);
        }
        if input
            .bytes()
            .find(|byte| !matches!(byte, Ok(0)))
            .transpose()?
            .is_some()
        {
            self.skip(path, "decompression OK, trailing garbage ignored");
        }
        Ok((size, overhead))
    }
}

fn list([size, plain_size, overhead]: [u64; 3], name: &str) {
    let saved = plain_size as f64 - (size as f64 - overhead as f64);
    let percent = if plain_size == 0 {
        0.0
    } else {
        100.0 * saved / plain_size as f64
    };
    say!("{size:>19} {plain_size:>19} {percent:5.1}% {name}");
}
