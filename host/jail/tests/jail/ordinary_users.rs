//! Root runs the other tests again as `nobody`, in a mount namespace of their own.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Scratch, debian};

/// The overlay gives `nobody` the image, as if it had unpacked it, without copying any data.
const SCRIPT: &str = r#"
mount --bind ranges /etc/subuid
mount --bind ranges /etc/subgid
mkdir -p images/debian upper work
mount -t overlay overlay -o "lowerdir=$1,upperdir=upper,workdir=work,metacopy=on,volatile" images/debian
chown -hR 65534:65534 images/debian
export COHAB_TEST_IMAGES="$PWD/images" TMPDIR="$PWD/tmp"
mkdir -m 1777 tmp
exec setpriv --reuid 65534 --regid 65534 --clear-groups "$PWD/tests" --skip ordinary_users
"#;

fn run_tests(ranges: &str, expected_ids: &str) {
    if !rustix::process::geteuid().is_root() {
        // The other tests have already run as an ordinary user.
        return;
    }
    let scratch = Scratch::new();
    fs::set_permissions(&*scratch, Permissions::from_mode(0o755)).unwrap();
    scratch.write("ranges", ranges);
    // Copy with `cp`: if this process did it, another thread's child could inherit the file open
    // for writing.
    let copied = Command::new("cp")
        .arg(std::env::current_exe().unwrap())
        .arg(scratch.join("tests"))
        .status();
    assert!(copied.unwrap().success());
    let output = Command::new("unshare")
        .args([
            "--mount",
            "--propagation",
            "private",
            "sh",
            "-ec",
            SCRIPT,
            "sh",
        ])
        .arg(debian())
        .current_dir(&*scratch)
        .env("EXPECTED_IDS", expected_ids)
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && text.contains("package_managers_work ... ok"),
        "{text}"
    );
}

#[test]
fn with_one_id() {
    run_tests("", "Single");
}

#[test]
fn with_newuidmap() {
    run_tests("nobody:3000000:65536\n", "Subordinate");
}
