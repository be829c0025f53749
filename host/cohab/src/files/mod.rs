//! A sandbox's files: one tree that all its guests share (invariant 2).
//!
//! The tree is made of volumes: the workspace, the scratch space and the mounts. Every path is
//! resolved here, and the kernel is only ever asked about names below a directory handle, without
//! following links. So no path or link can lead out of the volumes.

mod borrow;
mod copy;
mod device;
mod dir;
mod entries;
mod fault;
mod journal;
mod layout;
mod ledger;
mod listing;
mod metadata;
mod open;
mod owner;
mod resolve;
mod shared;
mod storage;
mod sys;
mod transfer;
mod volume;
mod walk;

pub(crate) use borrow::Borrow;
pub(crate) use device::Device;
pub(crate) use dir::Dir;
pub(crate) use fault::{Fault, Outcome};
pub use journal::{Change, ChangeKind};
pub(crate) use layout::{Layout, Mount, Workspace};
pub(crate) use listing::Listing;
pub use metadata::{DirEntry, FileKind, Metadata};
pub(crate) use metadata::{FileId, Status};
pub(crate) use open::{OpenFile, OpenOptions, Opened, Position};
pub(crate) use shared::Files;
pub(crate) use sys::survive_file_size_limit;
