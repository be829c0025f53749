/// For `write-errno`.
const WRITE_ERRNO: [&str; 3] = [
    "write",
    "io_error_error_drop_own",
    "__wasilibc_find_relpath_alloc",
];
/// For src/libc_fixes.rs.
const FIXED: [&str; 5] = ["exit", "fstatat", "lstat", "rename", "stat"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for function in WRITE_ERRNO.iter().chain(&FIXED) {
        println!("cargo::rustc-link-arg=--wrap={function}");
    }
}
