#[path = "../../libc-fixes/link.rs"]
mod libc_fixes;

fn main() {
    libc_fixes::main();
    // Twice the default, for the longest statement that awk accepts.
    println!("cargo::rustc-link-arg=-zstack-size=2097152");
}
