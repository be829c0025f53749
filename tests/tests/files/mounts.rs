//! The workspace, the scratch space and mounts make one tree.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use cohab::Error;
use cohab_tests::host;
use rustix::fs::{CWD, RenameFlags};

use crate::command::{after_mounting, ask_with, reply};
use crate::support::{Scene, fingerprint, io_kind, names, tree};

/// Every way to change the directory `dir`, which holds `f` and `sub/`.
async fn expect_read_only(scene: &Scene, dir: &str) {
    let lines = "
        read @/f => data/f
        write @/f x => EROFS
        write @/new x => EROFS
        append @/f x => EROFS
        open h @/f rt => EROFS
        open h @/new rc => EROFS
        open h @/f r; pwrite h 0 1 => EBADF
        open h @/f r; truncate h 0 => EINVAL
        open d @/sub rd; open-at h d ../f w => EROFS
        touch @/f 1 => EROFS
        touch @/sub 1 => EROFS
        touch @ 1 => EROFS
        mkdir @/new => EROFS
        mkdir @/sub => EEXIST
        unlink @/f => EROFS
        rmdir @/sub => EROFS
        symlink f @/link => EROFS
        link @/f @/again => EROFS
        link @/f /writable => EXDEV
        rename @/f @/g => EROFS
        rename @/f /taken => EXDEV
        write /mine x; rename /mine @/f => EXDEV
        symlink @/f /alias; write /alias x => EROFS
        unlink /alias; rename @ /moved => EBUSY
        rmdir @ => EBUSY
    ";
    scene.expect(&lines.replace('@', dir)).await;
    let file = format!("{dir}/f");
    assert_eq!(
        io_kind(scene.view.write(&file, "x").await),
        ErrorKind::ReadOnlyFilesystem
    );
    assert_eq!(
        io_kind(scene.view.remove(&file).await),
        ErrorKind::ReadOnlyFilesystem
    );
    assert_eq!(
        io_kind(scene.view.remove(dir).await),
        ErrorKind::ResourceBusy
    );
}

#[tokio::test]
async fn a_read_only_mount_stays_unchanged_under_every_operation() {
    let root = tree(&["data/f", "data/sub/"]);
    let data = root.path().join("data");
    let before = fingerprint(&data);
    let scene = Scene::of(host().sandbox().mount_read_only(&data, "/ref")).await;
    expect_read_only(&scene, "/ref").await;
    scene.close().await;
    assert_eq!(fingerprint(&data), before);
}

#[tokio::test]
async fn a_read_only_mount_inside_the_workspace_is_read_only_by_both_paths() {
    let root = tree(&["data/f", "data/sub/"]);
    let data = root.path().join("data");
    let before = fingerprint(&data);
    let scene = Scene::of(
        host()
            .sandbox()
            .dir(root.path())
            .mount_read_only(&data, "/ref"),
    )
    .await;
    expect_read_only(&scene, "/data").await;
    assert_eq!(fingerprint(&data), before);
}

/// A file system that ignores case gives a directory other names. So does a bind mount, on any kernel.
#[tokio::test]
async fn a_read_only_mount_is_read_only_under_every_name_that_the_host_has_for_it() {
    let root = tree(&[
        "work/sub/data/f",
        "work/sub/DATA/",
        "work/SUB/",
        "work/a/b/",
        "WORK/",
    ]);
    let setup = r#"cd "$TMPDIR"
        mount --bind work/sub/data work/sub/DATA
        mount --bind work/sub work/SUB
        mount --bind work/sub/data work/a/b
        mount --bind work WORK"#;
    for (read_only, calls, expected) in [
        ("work", "write sub/DATA/f x", "EROFS"),
        ("work", "write SUB/data/new x", "EROFS"),
        ("work", "unlink a/b/f", "EROFS"),
        ("work", "link SUB/data/f mine", "EXDEV"),
        ("work", "write SUB/beside x; read sub/beside", "x"),
        ("WORK", "write sub/data/f x", "EROFS"),
    ] {
        let mount = format!("{read_only}/sub/data::/ref");
        let command = ask_with(
            &["--dir", "work::/", "--dir-ro", &mount],
            root.path(),
            calls,
        );
        assert_eq!(
            reply(&mut after_mounting(setup, &command)).await,
            expected,
            "{calls}"
        );
    }
}

#[tokio::test]
async fn no_mount_shows_a_guest_the_hosts_variables_or_memory() {
    for path in ["/proc", "/proc/self"] {
        for builder in [
            host().sandbox().mount_read_only(path, "/p"),
            host().sandbox().files(path),
        ] {
            let refused = builder.create().await.map(drop);
            assert!(matches!(refused, Err(Error::Denied(_))), "{refused:?}");
        }
    }
    let scene = Scene::of(host().sandbox().mount_read_only("/", "/host")).await;
    let own = format!("/host/proc/{}", std::process::id());
    for name in ["environ", "mem", "cmdline", "maps"] {
        for dir in ["/host/proc/self", &own] {
            let path = format!("{dir}/{name}");
            let refusal = scene.ask(&format!("open h {path} r")).await;
            assert!(
                refusal.starts_with("Permission denied"),
                "{path}: {refusal}"
            );
            assert_eq!(
                io_kind(scene.view.read(path).await),
                ErrorKind::PermissionDenied
            );
        }
    }
}

#[tokio::test]
async fn mounts_are_listed_and_paths_cross_them() {
    let (work, source, out) = (tree(&["w"]), tree(&["s", "build/old"]), tree(&[]));
    let builder = host().sandbox().dir(work.path());
    let builder = builder.mount_read_only(source.path(), "/home/me/src");
    let scene = Scene::of(builder.mount(out.path(), "home/me/src/./build/")).await;
    let lines = "
        preopens => / /home/me/src /home/me/src/build
        ls / => home tmp w
        ls /home/me => src
        ls /home/me/src => build s
        write /home/me/src/build/o made; read /home/me/src/build/../../../../w => w
        open d /home/me/src rd; open-at h d ../../../w r; drain h => w
        rename /w /tmp/w => EXDEV
        rename /w /home/me/src/build/w => EXDEV
        rename /home /away => EBUSY
        rmdir /tmp => EBUSY
    ";
    scene.expect(lines).await;
    assert_eq!(names(work.path()), ["w"]);
    assert_eq!(names(out.path()), ["o"]);
    scene
        .expect("write /home/me/note x; ls /home/me => note src")
        .await;
    assert_eq!(names(&work.path().join("home/me")), ["note"]);
}

#[tokio::test]
async fn scratch_space_is_apart_unless_the_workspace_has_a_tmp() {
    let (plain, with_tmp) = (tree(&[]), tree(&["tmp/own"]));
    Scene::of(host().sandbox().dir(plain.path()))
        .await
        .run("write /tmp/f x")
        .await;
    assert!(names(plain.path()).is_empty());
    let scene = Scene::of(host().sandbox().dir(with_tmp.path())).await;
    scene
        .expect("write /tmp/f x; ls /tmp => f own \n ls / => tmp")
        .await;
    assert_eq!(names(&with_tmp.path().join("tmp")), ["f", "own"]);
}

#[tokio::test]
async fn a_copied_workspace_leaves_its_source_alone_and_an_in_place_one_survives() {
    let source = tree(&["dir with é/f", "g"]);
    let before = fingerprint(source.path());
    let scene = Scene::of(host().sandbox().files(source.path())).await;
    assert_eq!(
        scene.view.read("dir with é/f").await.unwrap(),
        "dir with é/f".as_bytes()
    );
    scene.run("write g changed; write new x").await;
    scene.close().await;
    assert_eq!(fingerprint(source.path()), before);

    let scene = Scene::of(host().sandbox().dir(source.path())).await;
    scene.run("write new x").await;
    scene.close().await;
    assert_eq!(names(source.path()), ["dir with é", "g", "new"]);
}

#[tokio::test]
async fn a_bad_layout_is_refused_with_its_cause() {
    let (work, other) = (tree(&["src/lib.rs", "file"]), tree(&[]));
    let (files, other) = (|| host().sandbox().files(work.path()), other.path());
    let cases = [
        (
            files().mount(other, "/src"),
            "would hide src of the workspace",
        ),
        (
            files().mount(other, "/src/lib.rs"),
            "would hide src/lib.rs of",
        ),
        (files().mount(other, "/file/below"), "would hide file of"),
        (files().mount(other, "/"), "already there"),
        (
            files().mount(other, "/m").mount(other, "m/"),
            "already there",
        ),
        (files().mount(other, ""), "cannot mount at \"\""),
        (
            files().mount(other.join("absent"), "/m"),
            "absent: No such file",
        ),
        (
            host().sandbox().dir(work.path().join("file")),
            "file: Not a directory",
        ),
    ];
    for (builder, cause) in cases {
        let error = builder.create().await.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
    files().mount(other, "/src/vendor").create().await.unwrap();
}

#[tokio::test]
async fn the_owner_can_tell_which_host_paths_guests_control() {
    let root = tree(&["work/", "ref/", "outside/"]);
    let at = |path: &str| root.path().join(path);
    symlink("work/new", at("into")).unwrap();
    symlink("../outside", at("work/out")).unwrap();
    let builder = host()
        .sandbox()
        .dir(at("work"))
        .mount_read_only(at("ref"), "/ref");
    let sandbox = builder.create().await.unwrap();
    for path in [
        "work",
        "work/new/log",
        "outside/../work/log",
        "into",
        "work/out/log",
    ] {
        assert!(sandbox.guests_can_write(&at(path)), "{path}");
    }
    for path in ["workshop", "ref/log", "outside/log", "work/../log"] {
        assert!(!sandbox.guests_can_write(&at(path)), "{path}");
    }

    fs::write(at("outside/secret"), "secret").unwrap();
    let view = sandbox.view();
    assert!(matches!(
        view.copy_in(at("work/out/secret"), "/s").await,
        Err(Error::Denied(_))
    ));
    assert!(matches!(
        view.copy_out("/ref", at("work/out")).await,
        Err(Error::Denied(_))
    ));
}

#[tokio::test]
async fn a_link_that_a_guest_left_redirects_neither_a_reset_nor_the_next_sandbox() {
    let root = tree(&["data/start/", "outside/secret"]);
    let (data, start) = (root.path().join("data"), root.path().join("data/start"));
    let sharing = || host().sandbox().mount(&data, "/data");
    let Scene { sandbox, agent, .. } = Scene::of(sharing().files(&start)).await;
    let calls = "rmdir /data/start; symlink ../outside /data/start";
    assert_eq!(agent.ask(calls).await.unwrap(), "ok");
    agent.finish().await;

    for refused in [
        sandbox.reset().await,
        sharing().mount(&start, "/m").create().await.map(drop),
        sharing()
            .mount_read_only(&start, "/m")
            .create()
            .await
            .map(drop),
    ] {
        assert!(
            matches!(refused, Err(cohab::Error::Denied(_))),
            "{refused:?}"
        );
    }
    let unshared = host().sandbox().mount_read_only(&data, "/data");
    unshared.files(&start).create().await.unwrap();
}

#[tokio::test]
async fn a_link_that_a_guest_left_cannot_make_a_read_only_mount_writable() {
    let root = tree(&["data/f"]);
    symlink("data", root.path().join("out")).unwrap();
    let builder = host()
        .sandbox()
        .dir(root.path())
        .mount_read_only(root.path().join("data"), "/ref");
    let refused = builder
        .mount(root.path().join("out"), "/results")
        .create()
        .await;
    assert!(matches!(refused, Err(Error::Denied(_))), "{refused:?}");
}

#[tokio::test]
async fn a_link_that_comes_and_goes_never_leads_a_new_sandbox_out() {
    let root = tree(&["data/start/mine", "outside/secret"]);
    let (data, start) = (root.path().join("data"), root.path().join("data/start"));
    let link = data.join("link");
    symlink("../outside", &link).unwrap();
    let alive = Arc::new(());
    let (watched, name) = (Arc::downgrade(&alive), start.clone());
    let swapper = std::thread::spawn(move || {
        while watched.strong_count() > 0 {
            rustix::fs::renameat_with(CWD, &name, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
    });
    let (mut made, mut refused) = (0, 0);
    while made < 300 || refused < 300 {
        let builder = host()
            .sandbox()
            .mount(&data, "/data")
            .mount_read_only(&start, "/m");
        match builder.create().await {
            Ok(sandbox) => {
                assert_eq!(sandbox.view().list("/m").await.unwrap()[0].name, "mine");
                made += 1;
            }
            Err(_) => refused += 1,
        }
    }
    drop(alive);
    swapper.join().unwrap();
}
