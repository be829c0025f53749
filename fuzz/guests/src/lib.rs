//! The bundled programs' own source files, built for the machine that fuzzes them. The files that
//! launch commands are left out, and `stand_ins` replaces stdio.

#![allow(dead_code, unused_imports, reason = "each program is only partly here")]

extern crate self as cohab_guest;

mod stand_ins;
mod targets;

use stand_ins::{PipeReader, modes, program};
pub use targets::run;

#[path = "../../../guests/programs/tools/src/common"]
mod common {
    pub mod args;
    pub mod files;
    pub mod input;
    pub mod mode;
    pub mod regex;
    pub mod text;
    pub mod time;
    mod tool;
    pub mod unified;

    pub use crate::stand_ins::{report, stdout};
    pub use tool::Tool;
}

#[path = "../../../guests/programs/tools/src/awk"]
mod awk {
    pub mod ast;
    pub mod format;
    pub mod lex;
    pub mod parse;
    pub mod value;
}

#[path = "../../../guests/programs/tools/src/sed"]
mod sed {
    pub mod parse;
    mod renamer;
    pub mod script;
    mod substitute;

    pub use renamer::Renamer;
}

#[path = "../../../guests/programs/tools/src/tar"]
mod tar {
    mod compression;
    pub mod extract;
    pub mod options;
    pub mod problems;
}

#[path = "../../../guests/programs/tools/src/gzip.rs"]
mod gzip;
#[path = "../../../guests/programs/tools/src/patch/mod.rs"]
mod patch;

#[path = "../../../guests/programs/sh/src/expand/pattern.rs"]
mod pattern;
#[path = "../../../guests/programs/sh/src/syntax/mod.rs"]
mod syntax;
#[path = "../../../guests/programs/sh/src/text.rs"]
mod text;
