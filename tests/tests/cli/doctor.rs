//! `cohab doctor`
#![cfg(target_os = "linux")]

use std::process::Command;

use crate::project::{Project, Ran};

#[test]
fn it_says_how_each_limit_is_enforced() {
    let report = Project::new().run(&["doctor"]).exits(0).stdout();
    assert!(report.starts_with("native programs  can run"), "{report}");
    for limit in ["time", "memory", "processes", "CPUs", "disk"] {
        assert!(report.contains(&format!("\n{limit} ")), "{report}");
    }
}

#[test]
fn without_user_namespaces_it_fails_and_gives_the_fix() {
    // The limit belongs to the test's own user namespace.
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" doctor"#;
    let output = Command::new("unshare")
        .args(["--map-root-user", "sh", "-c", script])
        .arg(Project::new().command(&[]).get_program())
        .output()
        .unwrap();
    let ran = Ran(output).exits(125).says(&["user.max_user_namespaces"]);
    assert!(ran.stdout().contains("cannot run here"));
}
