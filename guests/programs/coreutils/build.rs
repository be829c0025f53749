#[path = "../../libc-fixes/link.rs"]
mod libc_fixes;

fn main() {
    libc_fixes::main();
    // For src/wrapped_calls.rs.
    for function in ["exit", "fstatat", "lstat", "rename", "stat"] {
        println!("cargo::rustc-link-arg=--wrap={function}");
    }
}
