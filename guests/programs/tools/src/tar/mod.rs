//! `tar`. The `tar` crate reads and writes the format; the files are handled here.

mod compression;
mod create;
mod extract;
mod options;
mod problems;

use anyhow::Result;

use crate::common::Tool;
use options::Mode;
use problems::Problems;

pub const TOOL: Tool = Tool {
    name: "tar",
    main,
    failure: 2,
    usage: include_str!("usage.txt"),
};

fn main(args: Vec<String>) -> Result<u8> {
    let (mode, options) = options::parse(args)?;
    let mut problems = Problems::default();
    match mode {
        Mode::Create => create::create(&options, &mut problems)?,
        Mode::Append => create::append(&options, &mut problems)?,
        Mode::List | Mode::Extract => {
            extract::read(&options, mode == Mode::Extract, &mut problems)?
        }
    }
    anyhow::ensure!(
        !problems.has_any,
        "Exiting with failure status due to previous errors"
    );
    Ok(0)
}
