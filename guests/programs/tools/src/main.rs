//! The text and file tools of a sandbox. The name that the program is launched by picks one.

mod awk;
mod cmp;
mod common;
mod diff;
mod file;
mod find;
mod grep;
mod gzip;
mod patch;
mod sed;
mod tar;
mod xargs;
mod zip;

use libc_fixes as _;

use common::{Tool, report, stderr, stdout};

/// The tool of that name, and the options that the name implies.
fn find_tool(name: &str) -> Option<(&'static Tool, &'static [&'static str])> {
    Some(match name {
        "awk" | "gawk" => (&awk::TOOL, &[]),
        "cmp" => (&cmp::TOOL, &[]),
        "diff" => (&diff::TOOL, &[]),
        "egrep" => (&grep::TOOL, &["-E"]),
        "fgrep" => (&grep::TOOL, &["-F"]),
        "file" => (&file::TOOL, &[]),
        "find" => (&find::TOOL, &[]),
        "grep" => (&grep::TOOL, &[]),
        "gunzip" => (&gzip::TOOL, &["-d"]),
        "gzip" => (&gzip::TOOL, &[]),
        "patch" => (&patch::TOOL, &[]),
        "sed" => (&sed::TOOL, &[]),
        "tar" => (&tar::TOOL, &[]),
        "unzip" => (&zip::UNZIP, &[]),
        "xargs" => (&xargs::TOOL, &[]),
        "zcat" => (&gzip::TOOL, &["-dc"]),
        "zgrep" => (&grep::TOOL, &["--decompress"]),
        "zip" => (&zip::ZIP, &[]),
        _ => return None,
    })
}

fn main() {
    cohab_guest::program::run(|| {
        let mut args: Vec<String> = std::env::args().collect();
        if args.first().is_some_and(|name| find_tool(name).is_none()) {
            args.remove(0);
        }
        let Some((tool, implied)) = args.first().and_then(|name| find_tool(name)) else {
            let names = include_str!("../tools.aliases");
            eprint!("Usage: tools COMMAND [ARGUMENT]...\n\nCommands:\n{names}");
            return 2;
        };
        stderr::speak_for(tool);
        let result = match args.get(1).map(String::as_str) {
            Some("--help") => {
                stdout::write(tool.usage.as_bytes());
                Ok(0)
            }
            Some("--version") => {
                say!("{} (cohab) {}", tool.name, env!("CARGO_PKG_VERSION"));
                Ok(0)
            }
            _ => {
                args.splice(..1, implied.iter().map(|&option| option.to_owned()));
                (tool.main)(args)
            }
        };
        stdout::flush();
        result.unwrap_or_else(|error| report::fatal(error))
    })
}
