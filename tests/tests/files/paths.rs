//! The tree behaves as Unix programs expect.

use cohab::Stdin;
use cohab_tests::{guest, host};

use crate::support::{Scene, tree};

#[tokio::test]
async fn guests_and_the_owner_share_files() {
    let scene = Scene::empty().await;
    let other = scene.another_guest().await;
    scene
        .run("write note hello; write /tmp/scratch there")
        .await;
    assert_eq!(other.ask("read /note").await.unwrap(), "hello");
    assert_eq!(other.ask("read tmp/scratch").await.unwrap(), "there");
    assert_eq!(scene.view.read("note").await.unwrap(), b"hello");
    Scene::empty()
        .await
        .expect("ls / => tmp \n ls /tmp =>")
        .await;
}

#[tokio::test]
async fn errors_are_those_of_unix() {
    let lines = "
        mkdir d; write d/f x; mkdir empty; symlink nowhere dangling; symlink d to-d => ok
        read missing => ENOENT
        write missing/f x => ENOENT
        read d/f/g => ENOTDIR
        read d/f/g/h => ENOTDIR
        stat d/f/ => ENOTDIR
        stat d/f/.. => ENOTDIR
        stat missing/../d => ENOENT
        read d => EISDIR
        write d x => EISDIR
        write new/ x => EISDIR
        open h d/f rd => ENOTDIR
        open h d/f wcx => EEXIST
        open h dangling wcx => EEXIST
        open h to-d rn => ELOOP
        open h d/f r; put h x => EBADF
        open h d/f w; drain h => EBADF
        open h d/f r; truncate h 0 => EINVAL
        mkdir d => EEXIST
        mkdir / => EEXIST
        mkdir dangling => EEXIST
        rmdir d => ENOTEMPTY
        rmdir d/f => ENOTDIR
        rmdir to-d => ENOTDIR
        rmdir empty/. => EINVAL
        unlink d => EISDIR
        unlink d/f/ => ENOTDIR
        rename d/f empty => EISDIR
        rename empty d/f => ENOTDIR
        rename empty d => ENOTEMPTY
        rename d d/inside => EINVAL
        link d other => EPERM
        readlink d/f => EINVAL
        symlink loop loop; read loop => ELOOP
        read d/f => x
    ";
    let scene = Scene::empty().await;
    scene.expect(lines).await;
    for long in ["n".repeat(256), "d/../".repeat(1000)] {
        assert_eq!(scene.ask(&format!("stat {long}")).await, "ENAMETOOLONG");
    }
}

#[tokio::test]
async fn dots_and_links_resolve_within_the_sandbox() {
    let lines = "
        mkdir a; mkdir a/b; write a/f inner; write /tmp/t scratch => ok
        read a/./b/..//f => inner
        read ../../a/f => inner
        read /tmp/../a/f => inner
        symlink /a/b deep; read deep/../f => inner
        readlink deep => /a/b
        lstat deep => symlink
        lstat deep/ => directory
        symlink /tmp/t a/b/abs; read a/b/abs => scratch
        symlink ../a/b/abs /tmp/back; realpath /tmp/back => /tmp/t
        symlink made dangling; write dangling through; read made => through
        unlink deep; ls a => b f
        remove-all a; ls / => dangling made tmp
    ";
    Scene::empty().await.expect(lines).await;
}

#[tokio::test]
async fn open_files_and_directories_outlive_their_names() {
    let lines = "
        write f kept; open h f r; unlink f; drain h => kept
        mkdir old; open d old rd; rename old new; open-at h d f wc; put h moved => ok
        read new/f => moved
        open-at h d ../new/f r; drain h => moved
    ";
    Scene::empty().await.expect(lines).await;
}

#[tokio::test]
async fn sizes_times_and_links_change_as_asked() {
    let scene = Scene::empty().await;
    let lines = "
        write f longer; write f abc; append f def; read f => abcdef
        open h f w; pwrite h 7 1; sync h; sample f 99 => [97, 98, 99, 100, 101, 102, 0, 120]
        truncate h 2; link f g; append g z; read f => abz
        write émoji-🦀 x; ls / => f g tmp émoji-🦀
        touch f 1000000; open d / rd; sync d => ok
    ";
    scene.expect(lines).await;
    let modified = scene.view.metadata("g").await.unwrap().modified;
    assert_eq!(
        modified
            .duration_since(std::time::UNIX_EPOCH)
            .unwrap()
            .as_secs(),
        1_000_000
    );
    assert_eq!(scene.ask("inode f").await, scene.ask("inode g").await);
    assert_ne!(
        scene.ask("inode f").await,
        scene.ask("inode émoji-🦀").await
    );
}

#[tokio::test]
async fn a_directory_keeps_its_identity_when_it_is_first_used() {
    let scene = Scene::empty().await;
    let before = scene.ask("inode /tmp").await;
    assert_eq!(scene.ask("write /tmp/f x; inode /tmp").await, before);
    assert_ne!(scene.ask("inode /").await, before);
}

#[tokio::test(flavor = "multi_thread")]
async fn appends_from_two_sandboxes_to_one_file_are_all_kept() {
    let shared = tree(&[]);
    let builder = host().sandbox().mount(shared.path(), "/shared");
    let (a, b) = (Scene::of(builder.clone()).await, Scene::of(builder).await);
    tokio::join!(
        a.run("log /shared/log 3000 aa"),
        b.run("log /shared/log 3000 bb")
    );
    assert_eq!(a.ask("stat /shared/log").await, "file 12000");
}

#[tokio::test]
async fn devices_work_and_stay_out_of_the_workspace() {
    let scene = Scene::empty().await;
    let lines = "
        write /dev/null gone; read /dev/null =>
        sample /dev/zero 3 => [0, 0, 0]
        stat /dev/null => other
        realpath /tmp/../dev/null => /dev/null
        read /dev/sda => ENOENT
        unlink /dev/null => EPERM
        ls / => tmp
    ";
    scene.expect(lines).await;
    let random = "sample /dev/urandom 16";
    assert_ne!(scene.ask(random).await, scene.ask(random).await);
}

#[tokio::test]
async fn a_workspace_can_have_a_dev_of_its_own() {
    let lines = "
        stat dev => ENOENT
        write dev/f x => ENOENT
        mkdir dev; write dev/split.csv rows; ls / => dev tmp
        ls dev => split.csv
        write /dev/null gone; read /dev/null =>
        rename dev validation; read validation/split.csv => rows
    ";
    Scene::empty().await.expect(lines).await;
}

#[tokio::test]
async fn the_standard_streams_have_paths() {
    let scene = Scene::empty().await;
    let launch = scene
        .view
        .launch(guest("files"))
        .stdin(Stdin::Bytes(b"input".into()));
    let agent = launch.agent().await.unwrap();
    let calls = "write /dev/stdout out; append /dev/stderr err; read /dev/stdin";
    assert_eq!(agent.ask(calls).await.unwrap(), "input");
    assert_eq!(agent.stdio().stdout(), b"out");
    assert_eq!(agent.stdio().stderr(), b"err");
}
