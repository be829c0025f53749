//! What libgit2 needs in a sandbox, and the parts of it that the git2 crate does not wrap.

pub mod files;
pub mod http;
pub mod raw;

use crate::failure::Result;

pub fn set_up() -> Result {
    // SAFETY: there is one thread, and no repository is open yet.
    unsafe {
        // As in git, only objects received from elsewhere have their hashes verified.
        git2::opts::strict_hash_verification(false);
        // A sandbox has one user.
        git2::opts::set_verify_owner_validation(false)?;
        // Keep pack windows small: without mmap, each one is a copy in memory.
        git2::opts::set_mwindow_size(256 << 10)?;
        git2::opts::set_mwindow_mapped_limit(32 << 20)?;
        git2::opts::set_cache_max_size(32 << 20)?;
    }
    Ok(())
}

pub fn set_variable(name: &str, value: &str) {
    // SAFETY: there is one thread.
    unsafe { std::env::set_var(name, value) }
}
