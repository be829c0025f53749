//! `zip` and `unzip`, with Info-ZIP's output and exit codes.

mod archive;
mod create;
mod extract;

use crate::common::Tool;

pub const ZIP: Tool = Tool {
    name: "zip",
    main: create::main,
    failure: 16,
    usage: "Usage: zip [-r -q -j -y -D -X -@ -0..-9] ARCHIVE FILE... [-x PATTERN...] [-i PATTERN...]\n       \
            zip -d [-q] ARCHIVE PATTERN...\n",
};

pub const UNZIP: Tool = Tool {
    name: "unzip",
    main: extract::main,
    failure: 10,
    usage: "Usage: unzip [-l | -t | -p | -Z1] [-q -o -n -j] ARCHIVE [PATTERN...] [-x PATTERN...] [-d DIRECTORY]\n",
};
