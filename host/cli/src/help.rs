//! The examples at the end of each command's help.

macro_rules! examples {
    ($($line:literal),+) => {
        concat!("Examples:", $("\n  ", $line),+)
    };
}

pub(crate) use examples;
