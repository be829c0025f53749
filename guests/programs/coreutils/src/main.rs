//! The coreutils of a cohab sandbox. The name that it was launched by picks the command.

mod bc;
mod bytes;
mod cli;
mod copy;
mod dd;
mod files;
mod filters;
mod getopt;
mod iconv;
mod inspect;
mod lines;
mod listing;
mod modes;
mod sandbox;
mod sort;
mod status;
mod uutils;
mod wrapped_calls;

use cohab_guest::program;
use libc_fixes as _;
use uucore::error::{UResult, get_exit_code, set_exit_code};

/// What uutils lacks or gets wrong on WASI.
fn find_own(name: &str) -> Option<fn() -> UResult<()>> {
    Some(match name {
        "ask" => sandbox::ask,
        "bc" => bc::run,
        "iconv" => iconv::run,
        "chmod" => modes::chmod,
        "column" => lines::column,
        "cp" => copy::cp,
        "dd" => dd::run,
        "du" => inspect::du,
        "envsubst" => filters::envsubst,
        "getopt" => getopt::run,
        "hexdump" => bytes::hexdump,
        "hostname" | "id" | "nproc" | "whoami" => sandbox::describe,
        "install" => copy::install,
        "less" | "more" => filters::page,
        "mkdir" => files::mkdir,
        "rev" => lines::rev,
        "sort" => sort::run,
        "stat" => inspect::stat,
        "strings" => filters::strings,
        "sync" => files::sync,
        "tac" => lines::tac,
        "tree" => inspect::tree,
        "xxd" => bytes::xxd,
        _ => return None,
    })
}

fn run(name: &str) -> UResult<()> {
    match find_own(name) {
        Some(command) => command(),
        None => uutils::run(name),
    }
}

fn main() {
    program::run(|| {
        if let Err(error) = run(uucore::util_name()) {
            set_exit_code(error.code());
            if !error.to_string().is_empty() {
                uucore::show_error!("{error}");
            }
        }
        get_exit_code() as u8
    })
}
