//! Modes are kept and reported, and none stops a wasm guest, a fork or the clean-up.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use cohab_tests::{built, host};

use crate::command::{after, ask_with, reply};
use crate::support::{Scene, changes, io_kind, names, tree};

fn on_host(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[tokio::test]
async fn guests_and_the_owner_see_the_same_modes() {
    let scene = Scene::empty().await;
    let lines = "
        write f x; mode f => 644
        mkdir d; mode d => 755
        symlink f l; chmod l 750; mode f => 750
        link-mode l => 777
        open h f r; rename f g; fchmod h 600; mode g => 600
        unlink g; open-mode h => 600
        open h d rd; fchmod h 1700; open-mode h => 1700
        mode /tmp => 1777
        mode /dev/null => 666
        chmod /dev/null 600 => EPERM
        chmod missing 600 => ENOENT
        write f x; mode f/x => ENOTDIR
    ";
    scene.expect(lines).await;
    assert_eq!(scene.view.metadata("d").await.unwrap().mode, 0o1700);
    scene.view.set_mode("f", 0o411).await.unwrap();
    scene.view.write("f", "again").await.unwrap();
    assert_eq!(scene.ask("mode f").await, "411");
    let too_large = scene.view.set_mode("f", 0o100644).await;
    assert_eq!(io_kind(too_large), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn a_umask_is_one_guests_own() {
    let scene = Scene::empty().await;
    scene.expect("umask 77; write f x; mode f => 600").await;
    let other = scene.another_guest().await;
    assert_eq!(other.ask("write g x; mode g").await.unwrap(), "644");
}

#[tokio::test]
async fn the_hosts_umask_counts_only_where_guests_write_to_its_directories() {
    for (setup, mode) in [("umask 077", 0o600), ("umask 002", 0o664)] {
        let (temp, work) = (tree(&[]), tree(&[]));
        let mount = format!("{}::/m", work.path().display());
        let calls = "write m/f x; umask 6; mkdir m/d; write m/g x";
        let ask = ask_with(&["--dir", &mount], temp.path(), calls);
        assert_eq!(reply(&mut after(setup, &ask)).await, "ok");
        let modes = ["f", "d", "g"].map(|name| on_host(work.path().join(name)));
        assert_eq!(modes, [mode, 0o771, 0o660]);

        let ask = ask_with(&["--dir-ro", &mount], temp.path(), "write f x; mode f");
        assert_eq!(reply(&mut after(setup, &ask)).await, "644");
    }
}

#[tokio::test]
async fn a_set_id_file_in_a_mount_loses_those_bits_with_its_contents() {
    let names = ["appended", "emptied", "replaced", "opened"];
    let work = tree(&names);
    for name in names {
        chmod(work.path().join(name), 0o6755);
    }
    let scene = Scene::of(host().sandbox().dir(work.path())).await;
    let calls = "append appended x; open h emptied w; truncate h 0; open i opened w";
    scene.run(calls).await;
    scene.view.write("replaced", "x").await.unwrap();
    let modes = names.map(|name| on_host(work.path().join(name)));
    assert_eq!(modes, [0o755, 0o755, 0o755, 0o6755]);
}

/// An ordinary user's host widens the mode for a moment at each of these reads.
#[tokio::test(flavor = "multi_thread")]
async fn a_read_of_a_shut_file_shows_nobody_another_mode() {
    let scene = Scene::empty().await;
    scene.run("write f x; chmod f 0").await;
    let (reader, calls) = (scene.another_guest().await, ["read f"; 3000].join("; "));
    let reads = tokio::spawn(async move { reader.ask(calls).await });
    while !reads.is_finished() {
        assert_eq!(scene.view.metadata("f").await.unwrap().mode, 0);
    }
    assert_eq!(reads.await.unwrap().unwrap(), "x");
}

#[tokio::test]
async fn a_mount_gets_no_set_id_bit_and_a_read_only_one_no_change() {
    let (open, shut) = (tree(&["f", "d/", "shared/"]), tree(&["f"]));
    chmod(open.path().join("shared"), 0o2775);
    let _socket = UnixListener::bind(open.path().join("socket")).unwrap();
    let builder = host().sandbox().mount(open.path(), "/m");
    let scene = Scene::of(builder.mount_read_only(shut.path(), "/m/ro")).await;
    let lines = "
        chmod m/f 6755; chmod m/d 7770; chmod m/shared 750 => ok
        chmod m/socket 777 => EPERM
        chmod m/f 4400; writable m/f => true
        writable m/ro => false
        symlink /m/ro/f l; writable l => false
        chmod l 777 => EROFS
        chmod m/ro 777 => EROFS
        open h l r; fchmod h 777 => EROFS
        writable m/ro/missing => ENOENT
    ";
    scene.expect(lines).await;
    let modes = ["f", "d", "shared"].map(|name| on_host(open.path().join(name)));
    assert_eq!(modes, [0o400, 0o1770, 0o2750]);
}

#[tokio::test]
async fn the_workspace_stays_shut_to_the_hosts_other_users() {
    let temp = tree(&[]);
    let mount = format!("{}::/seen", temp.path().display());
    let calls = "write f x; write /tmp/f x; chmod / 777; chmod /tmp 755; modes-in seen";
    let mut ask = ask_with(&["--dir-ro", &mount], temp.path(), calls);
    assert_eq!(reply(&mut ask).await, "700 700");
}

#[tokio::test]
async fn a_change_of_mode_is_logged_and_listed() {
    let original = tree(&["d/kept", "f", "same", "one"]);
    chmod(original.path().join("same"), 0o644);
    fs::hard_link(original.path().join("one"), original.path().join("two")).unwrap();
    let scene = Scene::of(host().sandbox().files(original.path())).await;
    let mut events = scene.sandbox.events();
    scene
        .run("chmod d 711; chmod f 700; chmod same 644; open h one r; fchmod h 400")
        .await;
    let logged: Vec<_> = std::iter::from_fn(|| events.try_next())
        .filter(|event| event.kind() == "file.mode" && event.guest() == Some("worker"))
        .map(|event| format!("{} {}", event.field("path"), event.field("mode")))
        .collect();
    assert_eq!(logged, [r#""/d" 457"#, r#""/f" 448"#, r#""/one" 256"#]);
    let expected = [
        "modified directory /d",
        "modified file /f",
        "modified file /one",
        "modified file /two",
    ];
    assert_eq!(changes(&scene.sandbox).await, expected);
}

#[tokio::test]
async fn no_mode_stops_a_guest_and_copies_keep_them_all() {
    const SHUT: &str = "mkdir a; mkdir a/b; write a/b/f x; link a/b/f a/g; \
                        chmod a/b/f 0; chmod a/b 100; chmod a 0";
    const STILL_SHUT: &str = "
        append a/b/f y; write a/b/new z; rename a/b a/c; rename a/c a/b; unlink a/b/new => ok
        ls a => b g
        sample a/b/f 1 => [120]
        mode a => 0
        mode a/b => 100
        mode a/g => 0
    ";
    for is_in_place in [false, true] {
        let work = tree(&[]);
        let scene = Scene::of(match is_in_place {
            true => host().sandbox().dir(work.path()),
            false => host().sandbox(),
        })
        .await;
        scene.run(SHUT).await;
        scene.run("chmod / 500").await;
        scene.expect(STILL_SHUT).await;
        assert_eq!(changes(&scene.sandbox).await.len(), 4);

        let fork = Scene::in_sandbox(scene.sandbox.fork().await.unwrap()).await;
        fork.expect(STILL_SHUT).await;
        fork.expect("mode / => 500").await;
        // With a hard link the image is copied, and without one it may be an overlay.
        for calls in ["mode a", "unlink a/g; write a/g x; chmod a/g 0; mode a"] {
            assert_eq!(fork.ask(calls).await, "0");
            let image = fork.sandbox.snapshot_unnamed().await.unwrap();
            let sandbox = host().sandbox().image(&image).create().await.unwrap();
            sandbox.view().set_mode("a", 0o755).await.unwrap();
            sandbox.reset().await.unwrap();
            let restored = Scene::in_sandbox(sandbox).await;
            restored.expect(STILL_SHUT).await;
            restored.close().await;
        }
        fork.close().await;
        scene.run("remove-all a; chmod / 700").await;
        scene.close().await;
        assert!(names(work.path()).is_empty());
    }
}

#[tokio::test]
async fn files_come_in_with_their_modes() {
    let source = tree(&["d/secret", "run"]);
    for (name, mode) in [("d/secret", 0o400), ("d", 0o750), ("run", 0o4555)] {
        chmod(source.path().join(name), mode);
    }
    let scene = Scene::of(host().sandbox().files(source.path())).await;
    scene.view.copy_in(source.path(), "later").await.unwrap();
    for dir in ["", "later"] {
        let lines =
            format!("mode {dir}/d/secret => 400\nmode {dir}/d => 750\nmode {dir}/run => 555");
        scene.expect(&lines).await;
    }
}

#[tokio::test]
async fn native_processes_share_modes_and_umasks_with_wasm_guests() {
    let debian = built("tools/test-images/debian.tar");
    let scene = Scene::of(host().sandbox().image(debian.to_str().unwrap())).await;
    scene.run("chmod /etc/issue 4711; umask 27").await;
    let seen = scene.ask("sh stat -c %a /etc/issue && umask").await;
    assert_eq!(seen, "711\n0027\n");
    assert_eq!(changes(&scene.sandbox).await, ["modified file /etc/issue"]);
}

/// Root passes every mode, so it would prove little.
#[test]
fn again_as_an_ordinary_user() {
    let output = Command::new("unshare")
        .args(["--map-user=1000", "--map-group=1000"])
        .arg(std::env::current_exe().unwrap())
        .args(["modes::", "--skip", "again"])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && text.contains("keep_them_all ... ok"),
        "{text}"
    );
}
