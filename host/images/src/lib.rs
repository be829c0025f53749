//! Container images for cohab: how they are named, where they come from, and the store that keeps
//! their layers unpacked and ready for an overlay mount.
//!
//! A [`Source`] names an image. A [`Store`] resolves it to an [`Image`], which cannot be removed
//! while it is held.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! # let home = home.path();
//! use cohab_images::{Source, Store};
//!
//! std::fs::create_dir_all(home.join("rootfs/etc"))?;
//! std::fs::write(home.join("rootfs/etc/motd"), "hello")?;
//!
//! let store = Store::new(home.join("store"));
//! let image = store.resolve(&Source::parse("./rootfs", home)?).await?;
//! assert_eq!(std::fs::read(image.layers()[0].join("etc/motd"))?, b"hello");
//! # Ok(()) }
//! ```

mod cleanup;
mod component;
mod compression;
mod config;
mod derive;
mod digest;
mod error;
mod export;
mod image;
mod import;
mod inventory;
mod job;
mod layer;
mod layout;
mod limits;
mod local;
mod lock;
mod manifest;
mod names;
mod reference;
mod registry;
mod snapshot;
mod source;
mod store;
mod tar_reader;

pub use cleanup::Removed;
pub use component::is_component;
pub use derive::{CopyFrom, FileCopy};
pub use digest::Digest;
pub use error::{Error, ErrorKind, Result};
pub use image::Image;
pub use inventory::Item;
pub use job::Progress;
pub use layer::listing::Kind;
pub use layer::merge::Attributes;
pub use layer::writer::{Content, FileInfo, Layer, LayerWriter};
pub use manifest::architecture;
pub use reference::Reference;
pub use snapshot::Base;
pub use source::Source;
pub use store::Store;
