//! ripgrep's own command, as `build.rs` has prepared it.

// ripgrep's code would trigger these lints. Our two modules turn them on again.
#![allow(unused, unexpected_cfgs, clippy::all)]

#[warn(unused, clippy::all)]
mod launch;
#[warn(unused, clippy::all)]
mod stdio;

use libc_fixes as _;

include!(concat!(env!("OUT_DIR"), "/source/main.rs"));

fn main() {
    cohab_guest::program::run(|| {
        let status = ripgrep_main();
        (0..2).find(|&code| status == code.into()).unwrap_or(2)
    })
}
