//! The tools that read and change files.

use std::path::Path;
use std::{fs, io};

use cohab_toolbox::{EditFile, ReadFile, ToolResult, WriteFile, as_text, check_readable};

pub fn read(call: ReadFile) -> ToolResult {
    call.select(&load(&call.path)?)
}

pub fn write(call: WriteFile) -> ToolResult {
    let parent = Path::new(&call.path).parent();
    parent
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::write(&call.path, &call.content))
        .map_err(|error| failed("write", &call.path, error))?;
    Ok(call.receipt())
}

pub fn edit(call: EditFile) -> ToolResult {
    let original = load(&call.path)?;
    let (edited, receipt) = call.apply(&original)?;
    fs::write(&call.path, edited).map_err(|error| {
        // A write that meets the disk limit has already emptied the file.
        let _ = fs::write(&call.path, original);
        failed("write", &call.path, error)
    })?;
    Ok(receipt)
}

fn load(path: &str) -> Result<String, String> {
    let unreadable = |error| failed("read", path, error);
    let metadata = fs::metadata(path).map_err(unreadable)?;
    check_readable(path, metadata.is_file(), metadata.len())?;
    as_text(path, fs::read(path).map_err(unreadable)?)
}

fn failed(verb: &str, path: &str, error: io::Error) -> String {
    format!("cannot {verb} {path}: {error}")
}
