//! Any input may be refused. None may panic, hang or exhaust memory.

use std::panic::{catch_unwind, resume_unwind};

use bstr::ByteSlice;

use crate::awk::value::Value;
use crate::common::regex::{self, Dialect, Groups, Regex, Syntax};
use crate::pattern::Pattern;
use crate::sed::script::Action;
use crate::stand_ins::{STDIN, program, stdout};
use crate::syntax::word::{self, Context};
use crate::syntax::{Parser, arithmetic, braces};
use crate::{awk, patch, sed, tar, text};

const SAMPLE: &str = "one Two  3.5\n\tfoo_bar(é) aaab\n";

pub fn run(target: &str, input: &[u8]) {
    let target = match target {
        "shell" => shell,
        "awk" => awk,
        "sed" => sed,
        "patch" => patch,
        "tar" => tar,
        _ => panic!("there is no target {target}"),
    };
    stdout::WRITTEN.set(0);
    match catch_unwind(|| target(input)) {
        Err(cause) if !cause.is::<program::Exit>() => resume_unwind(cause),
        _ => {}
    }
}

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

fn shell(input: &[u8]) {
    let source = text::decode(input);
    for whole in [true, false] {
        let mut parser = Parser::new(&source, 1, whole);
        let aliases = [("ll", "ls -l "), ("ls", "ll; (ls"), ("note", "# ")];
        let aliases = aliases.map(|(name, text)| (name.into(), text.into()));
        parser.use_aliases(whole.then(|| std::rc::Rc::new(aliases.into())));
        while let Ok(Some(_)) = parser.next_command() {}
    }
    for context in [Context::Assignment, Context::Nested, Context::HereDocument] {
        _ = word::parse(&source, context);
    }
    let line = source.lines().next().unwrap_or_default();
    _ = arithmetic::Parsed::new(line);
    let sample: Vec<_> = SAMPLE.chars().collect();
    Pattern::new(line, text::Charset::Utf8, false).matches(&sample);
    // With more digits or groups, it may rightly give millions of words.
    if line.matches(|c: char| c.is_ascii_digit()).count() <= 3
        && line.matches("..").count() <= 2
        && line.matches(',').count() <= 8
    {
        _ = braces::expand(line);
    }
}

fn awk(input: &[u8]) {
    if let Ok(program) = awk::parse::parse(input) {
        _ = program.check_calls();
        let options = regex::Options {
            syntax: Syntax::Extended,
            dialect: Dialect::Awk,
            ..Default::default()
        };
        for pattern in &program.regexes {
            _ = Regex::new(pattern, options);
        }
    }
    // A width of many digits rightly takes that much memory.
    let format = input.split_str("\"").nth(1).unwrap_or_default();
    if !format
        .windows(5)
        .any(|run| run.iter().all(u8::is_ascii_digit))
    {
        let values = [Value::Number(-7.5), Value::text("é"), Value::input("12")];
        _ = awk::format::printf(format, &values, b"%.6g", &mut Vec::new());
    }
}

fn sed(input: &[u8]) {
    // Back-references take exponential time, up to a limit that is too far off to wait for.
    let has_reference = input
        .windows(2)
        .any(|pair| matches!(pair, [b'\\', b'1'..=b'9']));
    let sample = if has_reference { &SAMPLE[..8] } else { SAMPLE };
    let scripts = [Syntax::Basic, Syntax::Extended].map(|syntax| sed::parse::parse(input, syntax));
    for command in scripts.iter().flatten().flat_map(|script| &script.commands) {
        if let Action::Substitute(step) = &command.action
            && let Some(regex) = &step.pattern
        {
            let (mut groups, mut out) = (Groups::default(), Vec::new());
            step.apply(regex, sample.as_bytes(), &mut groups, &mut out);
        }
    }
}

/// The input is a file, a NUL and a patch. The file is written to the working directory.
fn patch(input: &[u8]) {
    let (file, patch) = input.split_once_str("\0").unwrap_or((b"", input));
    std::fs::write("subject", file).expect("the working directory is writable");
    STDIN.set(patch.into());
    for options in ["--batch", "--force --reverse -l --fuzz=9 --verbose"] {
        _ = (patch::TOOL.main)(words(&format!("--dry-run {options} subject")));
    }
}

fn tar(input: &[u8]) {
    // A mutation would hardly ever get past a header's checksum.
    let mut archive = input.to_vec();
    for block in archive.chunks_exact_mut(512) {
        if block[257..].starts_with(b"ustar") {
            let mut header = ::tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            block.copy_from_slice(header.as_bytes());
        }
    }
    STDIN.set(archive);
    for (options, extracts) in [
        ("-tv --exclude=*.o", false),
        ("-x --to-stdout --strip-components=1", true),
    ] {
        let (_, options) = tar::options::parse(words(options)).expect("the options are valid");
        _ = tar::extract::read(&options, extracts, &mut Default::default());
    }
}
