//! Images that are files on this machine.

pub mod archive;
pub mod directory;
pub mod path;
pub mod saved;
