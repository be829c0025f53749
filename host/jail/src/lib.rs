//! Runs native Linux programs in namespaces, with no daemon and no root.
//!
//! A [`Jail`] has its own users, mounts, processes, loopback network and host name. Its files are an
//! overlay of read-only layers and one writable directory. A small init stays resident in it,
//! starts each [`Command`], enforces the [`Limits`], and dies with the process that made it.
//!
//! ```
//! use cohab_jail::{Command, Exit, Jail, JailSpec, Root};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let storage = tempfile::tempdir()?;
//! let [upper, work] = ["upper", "work"].map(|name| storage.path().join(name));
//! std::fs::create_dir(&upper)?;
//! std::fs::create_dir(&work)?;
//! let jail = Jail::start(JailSpec::new(Root::Host, upper.clone(), work)).await?;
//!
//! let child = jail.spawn(Command::new("/bin/sh").args(["-c", "echo hi > /note"])).await?;
//! assert_eq!(child.wait().await, Exit::Code(0));
//! jail.shutdown().await;
//! assert_eq!(std::fs::read_to_string(upper.join("note"))?, "hi\n");
//! # Ok(()) }
//! ```
#![cfg(unix)]

extern crate alloc;

mod command;
mod error;
#[cfg(jail)]
mod linux;
mod report;
mod spec;
#[cfg(not(jail))]
mod unsupported;

// `build.rs` compiles the init. This line shows it to rustfmt.
#[cfg(false)]
#[path = "../init/main.rs"]
mod init;

pub use command::{Command, CommandId, DEFAULT_PATH, Exit, Limit, Stdio, WindowSize};
pub use error::{SpawnError, StartError};
pub use report::{Finding, Report};
pub use spec::{Ids, JailSpec, Limits, Mount, Ownership, PROGRAMS_DIR, Root, User};

#[cfg(jail)]
pub use linux::{
    call::{Call, CallInput, Reply},
    child::Child,
    diagnose::diagnose,
    file_owner::{FileOwner, FileOwnerGuard},
    host_image::host_directories,
    jail::{Jail, Paused},
    other_users::{
        ARCHIVED_HOST_ID, archive_owned_blocking, copy_owned_blocking, reclaim, reclaim_blocking,
    },
    overlay::mount_overlay_blocking,
    terminal::Terminal,
};
#[cfg(not(jail))]
pub use unsupported::*;
