//! The image store, through its public API and the `cohab image` command.

mod bad_archives;
mod command;
mod fixtures;
mod formats;
mod home;
mod layers;
mod naming;
mod pulling;
mod sending;
mod servers;
mod sharing;
mod snapshots;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

/// Root may do much that the store must not rely on, so it runs every test again as nobody.
#[test]
fn every_test_passes_as_an_ordinary_user() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    let copies = tempfile::tempdir().unwrap();
    let release = copies.path().join("release");
    fs::create_dir(&release).unwrap();
    for directory in [copies.path(), &release] {
        fs::set_permissions(directory, fs::Permissions::from_mode(0o755)).unwrap();
    }
    // A child process writes the copies: a file that this one has open for writing cannot be run.
    let mut copy = Command::new("install");
    copy.args([env::current_exe().unwrap(), cohab_tests::cohab_binary()]);
    home::succeed(copy.arg(&release));
    let mut copy = Command::new("install");
    copy.arg("-Dt")
        .arg(copies.path().join("guests/wasm32-wasip2/release"));
    home::succeed(copy.arg(cohab_tests::guest("probe_process")));
    let name = env::current_exe().unwrap().file_name().unwrap().to_owned();
    let mut tests = Command::new(release.join(name));
    tests.uid(65_534).gid(65_534).current_dir(copies.path());
    let output = home::succeed(tests.env("HOME", copies.path()).env_remove("TMPDIR"));
    assert!(output.contains("set_id_files_are_kept"), "{output}");
}
