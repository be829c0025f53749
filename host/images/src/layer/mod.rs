//! One layer: from a tar stream to a directory that an overlay can mount, and back.

pub mod listing;
pub mod merge;
pub mod pack;
pub mod skeleton;
pub mod squash;
pub mod tree;
pub mod unpack;
pub mod writer;
