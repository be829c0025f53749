//! The build script of every program that uses `libc-fixes`.

pub fn main() {
    println!("cargo::rerun-if-changed=../../libc-fixes/link.rs");
    for function in [
        "lseek",
        "__wasilibc_nocwd_fstatat",
        "filesystem_method_descriptor_metadata_hash_at",
        "write",
        "io_error_error_drop_own",
        "__wasilibc_find_relpath_alloc",
    ] {
        println!("cargo::rustc-link-arg=--wrap={function}");
    }
}
