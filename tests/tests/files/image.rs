//! With an image, wasm guests, native processes and the owner see one tree.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use cohab::{Error, Limits, SandboxBuilder};
use cohab_tests::{built, host};

use crate::support::{Scene, changes, io_kind, names, tree};

fn debian_archive() -> PathBuf {
    let root = built("tools/test-images/debian.tar");
    assert!(root.exists(), "run `make test-images`");
    root
}

fn debian() -> SandboxBuilder {
    host().sandbox().image(debian_archive().to_str().unwrap())
}

/// The output of a native script that must succeed.
async fn sh(scene: &Scene, script: &str) -> String {
    let output = scene.view.exec("bash", ["-ec", script]).await.unwrap();
    assert_eq!(output.exit_code, 0, "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[tokio::test]
async fn each_kind_of_guest_can_change_what_the_other_made() {
    let mounted = tree(&[]);
    let scene = Scene::of(debian().mount(mounted.path(), "/m")).await;
    for dir in ["", "/etc", "/tmp", "/m"] {
        scene
            .run(&format!(
                "mkdir {dir}/d; write {dir}/d/f wasm; link {dir}/d/f {dir}/d/g"
            ))
            .await;
        sh(
            &scene,
            &format!("cd {dir}/d; printf +native >> f; chmod 600 f; ln -s $PWD/f l"),
        )
        .await;
        scene
            .expect(&format!(
                "append {dir}/d/l +again; read {dir}/d/g => wasm+native+again"
            ))
            .await;
    }
    assert_eq!(scene.ask("realpath /bin/bash").await, "/usr/bin/bash");
    let untouched = debian().create().await.unwrap();
    let absent = untouched.view().metadata("/etc/d").await;
    assert_eq!(io_kind(absent), ErrorKind::NotFound);
}

#[tokio::test]
async fn the_host_opens_nothing_of_the_jails_kernel_and_no_fifo() {
    let scene = Scene::of(debian()).await;
    sh(
        &scene,
        "ln -s /proc/1/environ /spy; mkfifo /fifo /tmp/fifo; echo x > /dev/shm/f",
    )
    .await;
    let lines = "
        ls /proc =>
        ls /sys =>
        read /spy => ENOENT
        read /proc/self/environ => ENOENT
        read /dev/shm/f => ENOENT
        write /proc/f x => EROFS
        write /.cohab/f x => EROFS
        rename /proc /moved => EBUSY
        write /dev/null x => ok
        read /fifo => ENXIO
        write /tmp/fifo x => ENXIO
        preopens => /
    ";
    scene.expect(lines).await;
    assert_eq!(io_kind(scene.view.read("/spy").await), ErrorKind::NotFound);
}

#[tokio::test]
async fn the_hosts_own_system_is_read_only_to_wasm_guests() {
    let scene = Scene::of(host().sandbox().image("host")).await;
    let size = fs::metadata("/usr/bin/env").unwrap().len();
    scene
        .expect(&format!(
            "stat /bin/env => file {size} \n write /usr/f x => EROFS"
        ))
        .await;
    sh(
        &scene,
        "echo x >> /etc/passwd; rm /etc/group; echo x > /home/f",
    )
    .await;
    let expected = [
        "deleted file /etc/group",
        "modified file /etc/passwd",
        "added file /home/f",
    ];
    assert_eq!(changes(&scene.sandbox).await, expected);
}

#[tokio::test]
async fn files_and_mounts_go_where_the_images_links_lead() {
    let (files, mounted) = (
        tree(&["bin/tool", "etc/motd", "tmp/note", "src/main"]),
        tree(&["f"]),
    );
    let scene = Scene::of(
        debian()
            .files(files.path())
            .mount(mounted.path(), "/lib/extra"),
    )
    .await;
    let script = "readlink /bin; cat /usr/bin/tool /etc/motd /tmp/note /src/main /usr/lib/extra/f";
    assert_eq!(
        sh(&scene, script).await,
        "usr/bin\nbin/tooletc/motdtmp/notesrc/mainf"
    );
    scene.expect("read /lib/extra/f => f").await;
    assert!(changes(&scene.sandbox).await.is_empty());

    let more = tree(&["sbin/a/tool", "top"]);
    scene.view.copy_in(more.path(), "/").await.unwrap();
    let expected = [
        "added file /top",
        "added directory /usr/sbin/a",
        "added file /usr/sbin/a/tool",
    ];
    assert_eq!(changes(&scene.sandbox).await, expected);
}

#[tokio::test]
async fn what_cannot_go_with_an_image_is_refused_by_name() {
    let (plain, with_proc) = (tree(&[]), tree(&["proc/f"]));
    for (builder, cause) in [
        (debian().dir(plain.path()), "`dir` cannot be used in place"),
        (
            debian().mount(plain.path(), "/proc/x"),
            "/proc is the jail's own",
        ),
        (
            debian()
                .mount(plain.path(), "/bin/x")
                .mount(plain.path(), "/usr/bin/x"),
            "already at /usr/bin/x",
        ),
        (debian().files(with_proc.path()), "to /proc"),
    ] {
        let error = builder.create().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn changes_are_listed_whoever_made_them() {
    let files = tree(&["work/edited", "work/gone", "work/same"]);
    let scene = Scene::of(debian().files(files.path())).await;
    let script = "
        echo x >> /work/edited; rm /work/gone; echo x > /tmp/scratch; echo x > /temp; rm /temp
        rm -r /etc/skel; mkdir /etc/skel; echo x > /etc/skel/.profile
        : >> /etc/passwd; echo x >> /etc/hosts
        cp -p /etc/issue /tmp; printf X | dd of=/etc/issue conv=notrunc; touch -r /tmp/issue /etc/issue";
    sh(&scene, script).await;
    scene
        .run("write /work/new x; unlink /etc/shells; open h /etc/group w")
        .await;
    let expected = [
        "modified file /etc/hosts",
        "modified file /etc/issue",
        "deleted file /etc/shells",
        "deleted file /etc/skel/.bash_logout",
        "deleted file /etc/skel/.bashrc",
        "modified file /etc/skel/.profile",
        "modified file /work/edited",
        "deleted file /work/gone",
        "added file /work/new",
    ];
    assert_eq!(changes(&scene.sandbox).await, expected);

    let Scene {
        sandbox,
        agent,
        view,
    } = scene;
    agent.finish().await;
    sandbox.reset().await.unwrap();
    assert!(changes(&sandbox).await.is_empty());
    assert_eq!(view.read("/work/gone").await.unwrap(), b"work/gone");
    view.metadata("/etc/shells").await.unwrap();
}

#[tokio::test]
async fn a_fork_has_all_that_its_parent_changed_and_then_goes_its_own_way() {
    let mounted = tree(&["f"]);
    let parent = Scene::of(debian().mount(mounted.path(), "/m")).await;
    let script = "
        rm /etc/issue; rm -r /etc/skel; mkdir /etc/skel; echo t > /tmp/t
        mkdir /w; cd /w; echo x > a; ln a b; ln -s a l; mkfifo p; chmod 4511 a; chmod 500 /w";
    sh(&parent, script).await;
    let describe =
        "stat -c '%n %A %h %U' / /tmp /w /w/*; ls -A /etc/skel /etc/issue*; cat /tmp/t /m/f";
    let fork = Scene::in_sandbox(parent.sandbox.fork().await.unwrap()).await;
    assert_eq!(sh(&fork, describe).await, sh(&parent, describe).await);
    assert!(changes(&fork.sandbox).await.is_empty());

    sh(&fork, "echo y > /w/a; echo y > /m/f; echo y > /etc/issue").await;
    let expected = [
        "added file /etc/issue",
        "modified file /w/a",
        "modified file /w/b",
    ];
    assert_eq!(changes(&fork.sandbox).await, expected);
    parent
        .expect("stat /w/a => file 2 \n read /m/f => f \n stat /etc/issue => ENOENT")
        .await;
}

#[tokio::test]
async fn a_directory_of_the_image_can_be_renamed() {
    let scene = Scene::of(debian()).await;
    let describe = |dir| format!("cd {dir}; find . -printf '%p %M %s\\n' | grep -v ' d' | sort");
    let before = sh(&scene, &describe("/etc/apt")).await;
    scene.expect("rename /etc/apt /etc/skel => ENOTEMPTY").await;
    assert!(!scene.ask("ls /etc").await.contains("staging"));
    scene.run("rename /etc/apt /opt/apt").await;
    scene.view.rename("/etc/skel", "/skel").await.unwrap();
    assert_eq!(sh(&scene, &describe("/opt/apt")).await, before);
    sh(
        &scene,
        "test ! -e /etc/apt -a ! -e /etc/skel -a -f /skel/.bashrc",
    )
    .await;
}

#[tokio::test]
async fn a_handle_follows_a_directory_that_a_native_process_renames() {
    let scene = Scene::of(debian()).await;
    scene.run("mkdir /old; open d /old rd").await;
    sh(&scene, "mv /old /opt/new").await;
    let mut events = scene.sandbox.events();
    scene
        .run("open-at h d f wc; open-at h d ../beside wc")
        .await;
    let events = std::iter::from_fn(|| events.try_next());
    let created = events.filter(|event| event.kind() == "file.create");
    let paths: Vec<_> = created.map(|event| event.field("path").clone()).collect();
    assert_eq!(paths, ["/opt/new/f", "/opt/beside"]);
}

#[tokio::test]
async fn no_mode_stops_a_wasm_guest_a_copy_or_the_clean_up() {
    let (scene, out) = (Scene::of(debian()).await, tree(&[]));
    for dir in ["/w", "/tmp/w"] {
        let script = format!("mkdir -p {dir}/d/e; cd {dir}; printf x > d/f; chmod 0 d/f d/e d .");
        sh(&scene, &script).await;
        let lines = "
            append @/d/f y; read @/d/f => xy
            mkdir @/d/new; rename @/d/e @/d/new/e; link @/d/f @/g; unlink @/g; ls @/d => f new
        ";
        scene.expect(&lines.replace('@', dir)).await;
        assert_eq!(
            sh(&scene, &format!("stat -c %a {dir} {dir}/d {dir}/d/f")).await,
            "0\n0\n0"
        );
    }
    assert_eq!(changes(&scene.sandbox).await.len(), 5);
    let fork = scene.sandbox.fork().await.unwrap();
    fork.view().copy_out("/w", out.path()).await.unwrap();
    assert_eq!(fs::read(out.path().join("d/f")).unwrap(), b"xy");
    fork.view().remove("/w").await.unwrap();
    fork.close().await.unwrap();
    scene.close().await;
}

#[tokio::test]
async fn copying_out_leaves_out_what_is_mounted() {
    let (mounted, out) = (tree(&["f"]), tree(&[]));
    let scene = Scene::of(debian().mount(mounted.path(), "/opt/m")).await;
    sh(&scene, "echo x > /opt/made").await;
    scene.view.copy_out("/opt", out.path()).await.unwrap();
    assert_eq!(names(out.path()), ["made"]);
}

#[tokio::test]
async fn the_quota_allows_for_what_native_processes_write_and_delete() {
    let mut limits = Limits::default();
    limits.disk = 10 << 20;
    let scene = Scene::of(debian().limits(limits)).await;
    let grow = "open h /big wc; truncate h 8000000; close h";
    scene.run(grow).await;
    sh(&scene, "rm /big").await;
    // Counts are spaced out, so the first try may come too soon after the last.
    while scene.ask(grow).await != "ok" {}

    sh(&scene, "rm /big; head -c 6000000 /dev/zero > /native").await;
    while scene.ask(&format!("{grow}; unlink /big")).await != "ENOSPC" {}
    let refused = scene.view.write("/more", vec![0; 8_000_000]).await;
    assert!(matches!(refused, Err(Error::Limit { .. })), "{refused:?}");
}

#[tokio::test]
async fn what_a_wasm_guest_makes_in_a_mount_belongs_to_the_mounts_owner() {
    let mounted = tree(&[]);
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(mounted.path(), Some(4321), Some(4321)).unwrap();
    }
    let scene = Scene::of(debian().mount(mounted.path(), "/m")).await;
    scene.run("mkdir /m/d; write /m/d/f x").await;
    sh(&scene, "echo y >> /m/d/f; touch /m/d/g").await;
    let owner = |path: &str| fs::metadata(mounted.path().join(path)).unwrap().uid();
    assert_eq!(["d", "d/f", "d/g"].map(owner), [owner("."); 3]);
}

/// A user namespace makes this process an ordinary user with one id, who owns the same files.
#[test]
fn all_of_this_holds_for_an_ordinary_user() {
    let mut command = std::process::Command::new("unshare");
    command
        .args(["--map-user=1000", "--map-group=1000"])
        .arg(std::env::current_exe().unwrap());
    let output = command
        .args(["image::", "--skip", "ordinary_user"])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && text.contains("the_clean_up ... ok"),
        "{text}"
    );
}
