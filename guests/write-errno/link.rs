//! The build script of every program that uses `write-errno`.

fn main() {
    println!("cargo::rerun-if-changed=../../write-errno/link.rs");
    for function in [
        "write",
        "io_error_error_drop_own",
        "__wasilibc_find_relpath_alloc",
    ] {
        println!("cargo::rustc-link-arg=--wrap={function}");
    }
}
