//! A fork has the same files, and shares no writable one.

use std::time::Duration;

use cohab_tests::host;

use crate::support::{Scene, limited, names, tree};

#[tokio::test]
async fn a_fork_and_its_parent_never_see_each_others_writes() {
    let (work, out, reference) = (tree(&["f"]), tree(&["o"]), tree(&["r"]));
    let builder = host().sandbox().dir(work.path()).mount(out.path(), "/out");
    let parent = Scene::of(builder.mount_read_only(reference.path(), "/ref")).await;
    parent
        .run("write /tmp/t before; symlink /f link; open h f w")
        .await;
    let fork = Scene::in_sandbox(parent.sandbox.fork().await.unwrap()).await;

    parent
        .run("put h P; write /tmp/t after; write /out/parent x")
        .await;
    fork.run("write hidden x; write /out/o forked").await;
    parent
        .expect("ls / => f link out ref tmp \n read /out/o => o")
        .await;
    parent.close().await;
    let lines = "
        read link => f
        read /tmp/t => before
        ls /out => o
        read /ref/r => r
        write /ref/r x => EROFS
    ";
    fork.expect(lines).await;
    fork.close().await;
    assert_eq!(names(work.path()), ["f", "link"]);
    assert_eq!(names(reference.path()), ["r"]);
}

#[tokio::test]
async fn a_fork_has_the_whole_quota_to_grow_by() {
    let parent = Scene::of(limited(|limits| limits.disk = 100)).await;
    parent.run("stream full 100").await;
    let fork = Scene::in_sandbox(parent.sandbox.fork().await.unwrap()).await;
    fork.expect("stream more 100 => ok \n stream more 1 => insufficient-space")
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_fork_is_of_one_moment_while_a_guest_goes_on_writing() {
    let scene = Scene::empty().await;
    // Bulk, so that a copy takes long enough for the guest to get far ahead if it could.
    for number in 0..100 {
        scene
            .view
            .write(format!("bulk{number}"), "x")
            .await
            .unwrap();
    }
    scene
        .run("mkdir a; mkdir z; write a/token x; write first x")
        .await;
    let forks = async {
        let mut seen = 0;
        for _ in 0..15 {
            while !scene
                .view
                .metadata("last")
                .await
                .is_ok_and(|last| last.size > seen)
            {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
            let fork = scene.sandbox.fork().await.unwrap();
            let view = fork.view();
            let first = view.metadata("first").await.unwrap().size;
            let last = view.metadata("last").await.unwrap().size;
            assert!(
                last > seen && (first == last || first == last + 1),
                "{first} {last} {seen}"
            );
            let tokens = view.list("a").await.unwrap().len() + view.list("z").await.unwrap().len();
            assert_eq!(tokens, 1);
            seen = last;
            fork.close().await.unwrap();
        }
        scene.view.write("stop", "").await.unwrap();
    };
    tokio::join!(scene.run("count-until stop"), forks);
    // No write that had to wait was lost or made twice.
    let (first, last) = (
        scene.view.read("first").await,
        scene.view.read("last").await,
    );
    assert_eq!(first.unwrap(), last.unwrap());
}
