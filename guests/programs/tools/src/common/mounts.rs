//! Which of the sandbox's file systems a directory lies on. WASI has no device numbers.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use cohab_guest::wasip2::filesystem::preopens;

static MOUNT_POINTS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let opened = preopens::get_directories().into_iter();
    let opened = opened.map(|(_, path)| path.into());
    opened
        .chain(is_tmp_apart().then(|| "/tmp".into()))
        .collect()
});

/// Whether `/tmp` is a separate file system. It is never preopened, and may be part of the
/// workspace. Renaming a missing file shows which, since the check for crossing file systems comes
/// before the lookup.
fn is_tmp_apart() -> bool {
    let absent = format!("/.absent{:032x}", fastrand::u128(..));
    fs::rename(format!("/tmp{absent}"), absent)
        .is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices)
}

/// Whether two directories lie on different file systems. One that is gone lies on none.
pub fn are_apart(left: &str, right: &str) -> bool {
    let mount_point = |path: &str| -> Option<&Path> {
        let path = fs::canonicalize(path).ok()?;
        let above = MOUNT_POINTS.iter().filter(|point| path.starts_with(point));
        above.max().map(PathBuf::as_path)
    };
    mount_point(left)
        .zip(mount_point(right))
        .is_some_and(|(left, right)| left != right)
}
