//! The directories that a work tree at `/` holds only because the sandbox puts them there.

use std::path::Path;

use git2::Repository;
use wasip2::filesystem::preopens;

use crate::failure::Result;

/// The sandbox's scratch space, and where pip installs.
pub const SYSTEM_DIRECTORIES: [&str; 2] = ["tmp/", ".python/"];

/// Tells libgit2 to ignore the system directories and the mounts, and returns them, as in
/// `mnt/data/`. One in which the repository tracks a file is left out.
pub fn set_aside(repo: &Repository) -> Result<Vec<String>> {
    if repo.workdir() != Some(Path::new("/")) {
        return Ok(Vec::new());
    }
    let mounts = preopens::get_directories().into_iter();
    let mounts = mounts.map(|(_, path)| format!("{}/", path.trim_matches('/')));
    let mut directories: Vec<_> = mounts.chain(SYSTEM_DIRECTORIES.map(Into::into)).collect();
    let index = repo.index()?;
    directories.retain(|directory| directory != "/" && index.find_prefix(directory).is_err());
    for directory in &directories {
        let literal = directory.chars().map(|c| match c {
            '\\' | '*' | '?' | '[' => format!("\\{c}"),
            '\n' | '\r' => "?".into(),
            c => c.into(),
        });
        repo.add_ignore_rule(&format!("/{}", literal.collect::<String>()))?;
    }
    Ok(directories)
}
