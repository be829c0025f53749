//! A view's file operations.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use cohab::{Error, FileKind, Limit};
use cohab_tests::host;

use crate::support::{Scene, io_kind, limited, names, tree};

#[tokio::test]
async fn a_view_writes_lists_renames_and_removes() {
    let sandbox = host().sandbox().create().await.unwrap();
    let view = sandbox.view();
    let binary: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    view.write("a/b/data", binary.clone()).await.unwrap();
    assert_eq!(view.read("/a/b/data").await.unwrap(), binary);
    view.write("a/b/data", "short").await.unwrap();
    view.create_dir("a/c/d").await.unwrap();
    view.create_dir("a/c").await.unwrap();
    view.rename("a/b/data", "a/moved").await.unwrap();

    let entries = view.list("a").await.unwrap();
    let entries: Vec<_> = entries
        .iter()
        .map(|entry| (&*entry.name, entry.kind))
        .collect();
    let dir = FileKind::Directory;
    assert_eq!(entries, [("b", dir), ("c", dir), ("moved", FileKind::File)]);
    assert_eq!(view.metadata("a/moved").await.unwrap().size, 5);

    view.remove("a").await.unwrap();
    assert_eq!(view.list("/").await.unwrap().len(), 1);
    sandbox.close().await.unwrap();
    assert!(matches!(view.read("a").await, Err(Error::Closed(_))));
}

#[tokio::test]
async fn failures_name_the_path_and_have_the_true_kind() {
    let Scene {
        view,
        sandbox: _open,
        ..
    } = Scene::empty().await;
    view.write("d/f", "x").await.unwrap();
    let error = view.read("d/missing").await.unwrap_err().to_string();
    assert!(
        error.starts_with("cannot read d/missing: No such file"),
        "{error}"
    );
    assert_eq!(io_kind(view.read("").await), ErrorKind::NotFound);
    assert_eq!(io_kind(view.read("d").await), ErrorKind::IsADirectory);
    assert_eq!(io_kind(view.read("a\0b").await), ErrorKind::InvalidInput);
    assert_eq!(io_kind(view.write("d", "x").await), ErrorKind::IsADirectory);
    assert_eq!(
        io_kind(view.write("d/f/g", "x").await),
        ErrorKind::NotADirectory
    );
    assert_eq!(io_kind(view.list("d/f").await), ErrorKind::NotADirectory);
    assert_eq!(io_kind(view.remove("missing").await), ErrorKind::NotFound);
    assert_eq!(io_kind(view.remove("/").await), ErrorKind::ResourceBusy);
    assert_eq!(
        io_kind(view.rename("d", "/tmp/d").await),
        ErrorKind::CrossesDevices
    );
    assert!(view.read("/dev/zero").await.is_err());
}

#[tokio::test]
async fn a_write_past_the_quota_names_the_limit_and_loses_nothing() {
    let scene = Scene::of(limited(|limits| limits.disk = 10)).await;
    scene.view.write("kept", "old").await.unwrap();
    for path in ["kept", "new"] {
        let error = scene.view.write(path, [0; 11]).await.unwrap_err();
        assert!(matches!(
            error,
            Error::Limit {
                limit: Some(Limit::Disk),
                ..
            }
        ));
        assert!(error.to_string().contains("--disk"), "{error}");
    }
    scene.expect("read kept => old \n ls / => kept tmp").await;
    scene.view.write("kept", [0; 10]).await.unwrap();
}

#[tokio::test]
async fn copying_in_replaces_whatever_a_guest_put_in_the_way() {
    let hidden = tree(&[
        "tests/linked",
        "tests/shared",
        "tests/was-dir",
        "tests/sub/f",
    ]);
    symlink("shared", hidden.path().join("tests/alias")).unwrap();
    let scene = Scene::empty().await;
    scene
        .run("mkdir tests; write tests/own x; write spy old; symlink /spy tests/linked")
        .await;
    scene
        .run("link spy tests/shared; symlink /tmp tests/sub")
        .await;
    scene
        .run("mkdir tests/was-dir; write tests/was-dir/f x")
        .await;
    scene.view.copy_in(hidden.path(), "/").await.unwrap();
    scene
        .view
        .copy_in(hidden.path().join("tests/sub/f"), "new/name")
        .await
        .unwrap();
    let lines = "
        ls tests => alias linked own shared sub was-dir
        read tests/linked => tests/linked
        read tests/alias => tests/shared
        read tests/was-dir => tests/was-dir
        read new/name => tests/sub/f
        read spy => old
        ls /tmp =>
    ";
    scene.expect(lines).await;
}

#[tokio::test]
async fn copying_out_keeps_modes_and_times_and_leaves_out_mounts() {
    let (source, mounted, out) = (tree(&["bin/run", "empty/"]), tree(&["m"]), tree(&[]));
    fs::set_permissions(source.path().join("bin/run"), Permissions::from_mode(0o555)).unwrap();
    let scene = Scene::of(
        host()
            .sandbox()
            .files(source.path())
            .mount(mounted.path(), "/m"),
    )
    .await;
    scene
        .run("append bin/run !; touch bin/run 1000; write /tmp/t x")
        .await;

    let all = out.path().join("new/all");
    scene.view.copy_out("/", &all).await.unwrap();
    assert_eq!(names(&all), ["bin", "empty"]);
    let run = fs::metadata(all.join("bin/run")).unwrap();
    assert_eq!(run.permissions().mode() & 0o777, 0o755);
    assert_eq!(
        run.modified().unwrap(),
        std::time::UNIX_EPOCH + std::time::Duration::from_secs(1000)
    );

    scene
        .view
        .copy_out("/tmp/t", all.join("bin/run"))
        .await
        .unwrap();
    assert_eq!(fs::read(all.join("bin/run")).unwrap(), b"x");
    assert_eq!(
        io_kind(scene.view.copy_out("missing", &all).await),
        ErrorKind::NotFound
    );
}

#[tokio::test]
async fn no_link_in_a_copy_leads_out_of_it() {
    let (scene, out) = (Scene::empty().await, tree(&[]));
    scene
        .run("mkdir r; mkdir r/d; write r/f kept; symlink ../f r/d/up; symlink /r/f r/d/abs")
        .await;
    scene
        .run("symlink ../../x r/d/out; symlink /x r/root; symlink . r/here")
        .await;
    scene.run("symlink here/.. r/trick").await;
    scene.view.copy_out("r", out.path()).await.unwrap();
    for link in ["d/up", "d/abs"] {
        assert_eq!(
            fs::read_link(out.path().join(link)).unwrap(),
            Path::new("../f")
        );
    }
    for (link, target) in [("d/out", "../../x"), ("root", "/x"), ("trick", "here/..")] {
        assert!(!out.path().join(link).is_symlink());
        assert_eq!(fs::read_to_string(out.path().join(link)).unwrap(), target);
    }
}
