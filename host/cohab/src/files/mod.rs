//! A sandbox's files: one tree that all its guests share (invariant 2).
//!
//! The tree is made of volumes: the workspace, the scratch space and the mounts. Every path is
//! resolved here, and the kernel is only ever asked about names below a directory handle, without
//! following links. So no path or link can lead out of the volumes.
//!
//! A `&str` is a path as a guest gave it, a [`GuestPath`] is an absolute one without dots, and a
//! `Path` is the host's.

mod access;
mod attributes;
mod bare_overlay;
mod change;
mod copy;
mod device;
mod dir;
mod entries;
mod error;
mod file;
mod handle;
mod host_path;
mod image;
mod journal;
mod layers;
mod layout;
mod ledger;
mod listing;
mod metadata;
mod modes;
mod open;
mod overlay;
mod owner;
mod owners;
mod path;
mod recount;
mod rename;
mod resolve;
mod shared;
mod snapshot;
mod storage;
mod subordinate;
mod sys;
mod transfer;
mod upper;
mod volume;
mod walk;
mod wasm_image;

pub(crate) use access::{FileAccess, WritePermit};
pub(crate) use bare_overlay::WasmImage;
pub use change::{Change, ChangeKind};
pub(crate) use device::Device;
pub(crate) use dir::Dir;
pub(crate) use error::{FileError, FileResult};
pub(crate) use file::{OpenFile, Position};
pub(crate) use handle::switching_user;
pub(crate) use image::{ImageLayout, ImageStorage};
pub(crate) use layout::{Layout, Mount, Workspace};
pub(crate) use listing::Listing;
pub use metadata::{DirEntry, FileKind, Metadata};
pub(crate) use metadata::{FileId, Status};
pub(crate) use open::{OpenOptions, Opened};
pub(crate) use owners::Owners;
pub(crate) use path::GuestPath;
pub(crate) use shared::{DEFAULT_UMASK, Files};
pub(crate) use sys::survive_file_size_limit;
