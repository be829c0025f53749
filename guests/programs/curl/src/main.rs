//! curl's everyday options, over `wasi:http`.

mod failure;
mod files;
mod options;
mod payload;
mod progress;
mod request;
mod transfer;
mod write_out;

use libc_fixes as _;
use options::{Invocation, Options};

fn main() {
    cohab_guest::program::run(|| match options::parse() {
        Ok(Invocation::Fetch(options)) => fetch_all(&options),
        Ok(Invocation::Print(text)) => {
            print!("{text}");
            0
        }
        Err(failure) => {
            eprintln!("curl: {}", failure.message);
            failure.code
        }
    })
}

/// Like curl, goes on after a failure and returns the last transfer's code.
fn fetch_all(options: &Options) -> u8 {
    let mut code = 0;
    for index in 0..options.urls.len() {
        let report = transfer::run(options, index);
        if let Some(failure) = &report.failure
            && (!options.silent || options.show_error)
        {
            eprintln!("curl: ({}) {}", failure.code, failure.message);
        }
        options.write_out.print(&report);
        code = report.exit_code();
    }
    code
}
