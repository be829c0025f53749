//! What the integration tests and the benchmarks share.

pub mod servers;
pub mod usage;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cohab::{Host, SandboxBuilder};

/// One host per test binary, as an embedder would have.
pub fn host() -> Host {
    static HOST: LazyLock<Host> = LazyLock::new(|| {
        let builder = Host::builder().programs_dir(built("release/cohab-programs"));
        // Some tests run again as another user, who needs a store of their own.
        let user = rustix::process::geteuid().as_raw();
        let builder = builder.image_store(built(format!("test-store-{user}")));
        builder.build().expect("the host starts")
    });
    HOST.clone()
}

/// The component that `make test-guests` built as `test_NAME.wasm`.
pub fn guest(name: &str) -> PathBuf {
    let path = built(format!("guests/wasm32-wasip2/release/test_{name}.wasm"));
    assert!(
        path.exists(),
        "{} is missing; run `make test-guests`",
        path.display()
    );
    path
}

/// A sandbox with the probe registered, as the agent `probe` and the process `probe-process`.
pub fn probing(host: &Host) -> SandboxBuilder {
    let sandbox = host.sandbox().program("probe", guest("probe"));
    sandbox.program("probe-process", guest("probe_process"))
}

/// The command that `make host` built.
pub fn cohab_binary() -> PathBuf {
    built("release/cohab")
}

/// A path in the target directory that this executable was built in.
pub fn built(path: impl AsRef<Path>) -> PathBuf {
    let executable = std::env::current_exe().expect("the executable has a path");
    let profile = executable.ancestors().find(|dir| dir.ends_with("release"));
    let target = profile.and_then(Path::parent);
    target.expect("tests are built with --release").join(path)
}
