use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};

use cohab_jail::{Exit, Jail, Root, StartError};
use rustix::fs::{FileType, OFlags};

use crate::support::*;

#[tokio::test]
async fn layers_stack_and_only_real_changes_reach_the_upper_directory() {
    let jail = start(|scratch| {
        for (path, contents) in [
            ("a/same", "low"),
            ("a/hidden", ""),
            ("a/d/old", ""),
            ("b/same", "high"),
            ("b/d/new", ""),
        ] {
            scratch.write(path, contents);
        }
        rustix::fs::mknodat(
            rustix::fs::CWD,
            scratch.join("b/hidden"),
            FileType::CharacterDevice,
            0.into(),
            0,
        )
        .unwrap();
        rustix::fs::setxattr(
            scratch.join("b/d"),
            "user.overlay.opaque",
            b"y",
            rustix::fs::XattrFlags::empty(),
        )
        .unwrap();
        let mut spec = scratch.layered(&["a", "b"]);
        spec.files.push(("/.cohab/ca.pem".into(), "ca".into()));
        spec.programs.push("ask".into());
        spec.mounts
            .push(mount(scratch.directory("data"), "/deep/data", false));
        spec
    })
    .await;
    let script = "cat /same /.cohab/ca.pem /etc/hostname; ls /d; test ! -e /hidden && test ! -w /.cohab/ca.pem && echo ' more' >> /same";
    assert_eq!(shell(&jail, script).await, "highcasandbox\nnew");
    let changed: Vec<_> = fs::read_dir(jail.scratch.join("upper"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(changed, ["same"]);
    assert_eq!(
        fs::read_to_string(jail.scratch.join("b/same")).unwrap(),
        "high"
    );
}

#[tokio::test]
async fn an_image_may_have_hundreds_of_layers() {
    let names: Vec<_> = (0..490).map(|number| number.to_string()).collect();
    let jail = start(|scratch| {
        names
            .iter()
            .for_each(|name| scratch.write(&format!("{name}/top"), name));
        scratch.layered(&names.iter().map(|name| &**name).collect::<Vec<_>>())
    })
    .await;
    assert_eq!(shell(&jail, "cat /top").await, "489");
}

#[tokio::test]
async fn the_host_shares_the_overlay_and_sees_none_of_its_mounts() {
    let jail = host().await;
    {
        let _owner = jail.file_owner().enter().unwrap();
        let flags = OFlags::CREATE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = rustix::fs::openat(jail.root(), "etc/note", flags, 0o600.into()).unwrap();
        fs::File::from(file).write_all(b"host ").unwrap();
    }
    let script = "stat -c %u:%g /etc/note; echo jail >> /etc/note; mv /etc/note /root";
    assert_eq!(shell(&jail, script).await, "0:0");
    for path in ["proc/1", "proc/self", "sys/kernel", "dev/null", "../upper"] {
        assert_eq!(
            read_through(&jail, path).unwrap_err().kind(),
            std::io::ErrorKind::NotFound,
            "{path}"
        );
    }
    jail.shutdown().await;
    assert_eq!(read_through(&jail, "root/note").unwrap(), "host jail\n");
}

#[tokio::test]
async fn a_second_jail_can_use_the_first_ones_directories() {
    let Fixture { jail, scratch } = host().await;
    shell(&jail, "echo kept > /note").await;
    jail.shutdown().await;
    drop(jail);
    let jail = Jail::start(scratch.spec(Root::Host)).await.unwrap();
    assert_eq!(shell(&jail, "cat /note").await, "kept");
}

#[tokio::test]
async fn new_files_in_a_mount_belong_to_its_owner() {
    for user in [None, Some("1000:1000".into())] {
        let jail = host_with(|spec, scratch| {
            let directory = scratch.directory("src");
            if rustix::process::geteuid().is_root() {
                std::os::unix::fs::chown(&directory, Some(4321), Some(4322)).unwrap();
            }
            spec.mounts.push(mount(directory, "/src", false));
            spec.user = user;
        })
        .await;
        shell(&jail, "mkdir /src/d && touch /src/d/f && test -O /src").await;
        let owner = |path| {
            fs::metadata(jail.scratch.join(path))
                .map(|status| (status.uid(), status.gid()))
                .unwrap()
        };
        assert_eq!(owner("src/d/f"), owner("src"));
    }
}

#[tokio::test]
async fn everything_in_the_hosts_own_mount_can_be_changed() {
    let jail = host_with(|spec, scratch| {
        scratch.write("src/file", "");
        if rustix::process::geteuid().is_root() {
            std::os::unix::fs::chown(scratch.join("src/file"), Some(4321), Some(4321)).unwrap();
        }
        spec.mounts.push(mount(scratch.join("src"), "/src", false));
    })
    .await;
    shell(&jail, "echo new > /src/file").await;
    assert_eq!(fs::read(jail.scratch.join("src/file")).unwrap(), b"new\n");
}

/// Runs with the mounts that the next test makes.
#[tokio::test]
#[ignore = "another test runs it"]
async fn write_to_a_read_only_mount() {
    let data = std::env::var_os("DATA").unwrap();
    let jail = host_with(|spec, _| spec.mounts.push(mount(data, "/data", true))).await;
    for attempt in [
        "echo new > /data/file",
        "chmod 0 /data/file",
        "echo new > /data/sub/file",
    ] {
        let (exit, message) = run(&jail, sh(attempt)).await;
        assert!(
            exit != Exit::Code(0) && message.contains("Read-only"),
            "{attempt}: {message}"
        );
    }
    assert_eq!(
        shell(&jail, "cat /data/file /data/sub/file").await,
        "old\nsub"
    );
    let flags = shell(
        &jail,
        "grep -E ' /(usr|data|data/sub) ' /proc/self/mountinfo | cut -d' ' -f6",
    )
    .await;
    assert_eq!(flags.matches("ro,nosuid,nodev").count(), 3, "{flags}");
}

#[test]
fn a_read_only_mount_cannot_be_written_and_nor_can_its_submounts() {
    let scratch = Scratch::new();
    scratch.write("file", "old\n");
    scratch.directory("sub");
    let script = format!(
        "export DATA={:?}; mount -t tmpfs tmpfs $DATA/sub; echo sub > $DATA/sub/file",
        &*scratch
    );
    let output = run_in_namespaces(&script, "write_to_a_read_only_mount");
    assert!(output.contains("1 passed"), "{output}");
}

#[tokio::test]
async fn no_mount_point_is_reached_through_a_link() {
    let scratch = Scratch::new();
    let outside = scratch.directory("outside");
    let image = scratch.directory("image");
    symlink(&outside, image.join("link")).unwrap();
    for path in [
        "/link",
        "/link/new",
        "/proc/x",
        "/",
        "relative",
        "/a/../dev",
    ] {
        let mut spec = scratch.layered(&["image"]);
        spec.mounts
            .push(mount(scratch.directory("data"), path, false));
        let error = Jail::start(spec).await.unwrap_err();
        assert!(matches!(error, StartError::Invalid(_)), "{path}: {error}");
    }
    for name in ["proc", "dev", "sys", "etc", ".cohab"] {
        symlink(&outside, image.join(name)).unwrap();
    }
    let jail = Jail::start(scratch.layered(&["image"])).await.unwrap();
    shell(
        &jail,
        "test -c /dev/null && test -d /proc/1 && test -f /etc/hosts",
    )
    .await;
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[tokio::test]
async fn the_host_image_has_programs_and_nothing_personal() {
    let jail = host().await;
    let script = "find /home /root /run /var /tmp -mindepth 1; ls /etc/shadow /etc/ssh /etc/ssl/private /etc/resolv.conf 2>/dev/null; id -un";
    assert_eq!(shell(&jail, script).await, "/var/tmp\nroot");
    let script = "cd /tmp; echo 'int main() { return 7; }' > a.c; cc a.c; ./a.out; echo $?";
    assert_eq!(shell(&jail, script).await, "7");
    let script = "import multiprocessing as m, os; m.Lock(); os.mkdir('/a'); os.mkdir('/a/b'); os.rename('/a/b', '/b')";
    output(&jail, python(script)).await;
}
