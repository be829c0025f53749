fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The first two are for `write-errno`, and the last for main.rs.
    for function in ["write", "io_error_error_drop_own", "exit"] {
        println!("cargo::rustc-link-arg=--wrap={function}");
    }
}
