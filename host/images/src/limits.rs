//! The limits on an image. docs/images.md states them.

/// Linux stacks at most 500 layers, and a sandbox adds some of its own.
pub const LAYERS: usize = 256;
/// One layer's files, its tar stream, or a whole archive once it is decompressed.
pub const LAYER_BYTES: u64 = 64 << 30;
pub const LAYER_ENTRIES: usize = 2_000_000;
/// The paths and extended attributes of one layer together, which are held in memory.
pub const LAYER_NAME_BYTES: usize = 256 << 20;
/// Leaves room for the store's own path within the kernel's 4,096 bytes.
pub const PATH_BYTES: usize = 3_072;
pub const NAME_BYTES: usize = 255;
/// Removing a tree takes one open file for each level.
pub const PATH_DEPTH: usize = 256;
/// One entry's tar header with its extensions.
pub const HEADER_BYTES: u64 = 1 << 20;
/// A manifest, an index or a configuration.
pub const JSON_BYTES: u64 = 8 << 20;
pub const COMPONENT_BYTES: u64 = 1 << 30;
/// The memory that an xz stream may ask for. The zstd library has the same limit of its own.
pub const XZ_MEMORY_KIB: u32 = 128 << 10;
