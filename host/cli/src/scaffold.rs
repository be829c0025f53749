//! Writes files that are built into the command to a new directory.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use include_dir::Dir;

/// Makes `dir`, or checks that it is empty.
pub fn create_empty(dir: &Path) -> Result<()> {
    let shown = dir.to_string_lossy();
    fs::create_dir_all(dir).with_context(|| format!("cannot create the directory {shown}"))?;
    let mut present = dir
        .read_dir()
        .with_context(|| format!("cannot open the directory {shown:?}"))?;
    ensure!(
        present.next().is_none(),
        "{shown} is not empty; give another name"
    );
    Ok(())
}

pub fn write_tree(root: &Path, tree: &Dir) -> Result<()> {
    tree.files()
        .try_for_each(|file| write(&root.join(file.path()), file.contents()))?;
    tree.dirs().try_for_each(|inner| write_tree(root, inner))
}

pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = made.and_then(|()| fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}
