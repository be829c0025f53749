//! Compiles `init/` into a small static program, which the library embeds.
//!
//! Cargo cannot yet give a library another crate's binary, so this runs the compiler itself.

use std::env;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=init");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
    println!("cargo::rustc-check-cfg=cfg(jail)");
    let variable = |name| env::var(name).expect("Cargo sets this variable");
    if variable("CARGO_CFG_TARGET_OS") != "linux"
        || !["x86_64", "aarch64"].contains(&&*variable("CARGO_CFG_TARGET_ARCH"))
    {
        return;
    }
    println!("cargo::rustc-cfg=jail");

    // Under `cargo clippy` the wrapper is Clippy, so the init is linted with everything else.
    let mut rustc = match env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|path| !path.is_empty()) {
        Some(wrapper) => {
            let mut command = Command::new(wrapper);
            command.arg(variable("RUSTC"));
            command
        }
        None => Command::new(variable("RUSTC")),
    };
    rustc
        .args(["init/main.rs", "--crate-name=cohab_init", "--edition=2024"])
        .args(["--target", &variable("TARGET")])
        .arg("-Wclippy::undocumented_unsafe_blocks")
        .args(["-Copt-level=s", "-Clto", "-Ccodegen-units=1"])
        .args(["-Cpanic=abort", "-Cstrip=symbols"])
        .arg("-Crelocation-model=static")
        .arg("-Clink-args=-static -nostdlib")
        .arg("-o")
        .arg(PathBuf::from(variable("OUT_DIR")).join("init"));
    if variable("CARGO_CFG_TARGET_ENV") == "musl" {
        // This target would add a C runtime of its own.
        rustc.arg("-Clink-self-contained=no");
    }
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let status = rustc.status().expect("cannot run the compiler");
    assert!(status.success(), "cannot compile the jail's init");
}
