//! What a faulty guest does to files stays with that guest.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use cohab::FileKind;
use cohab_tests::host;
use rustix::fs::{CWD, FileType, Mode};

use crate::support::{Scene, fingerprint, io_kind, limited, names, tree};

const TIB: u64 = 1 << 40;

/// Runs `fault` while a neighbour is part-way through writing a file. The neighbour then finishes,
/// the sandbox closes, and the host runs another guest.
async fn beside_a_neighbour(scene: Scene, fault: impl AsyncFnOnce(&Scene)) {
    let neighbour = scene.another_guest().await;
    assert_eq!(
        neighbour
            .ask("open h /tmp/work wc; put h before")
            .await
            .unwrap(),
        "ok"
    );
    fault(&scene).await;
    assert_eq!(
        neighbour.ask("put h -after; read /tmp/work").await.unwrap(),
        "before-after"
    );
    drop(neighbour);
    scene.close().await;
    Scene::empty()
        .await
        .expect("write f next; read f => next")
        .await;
}

#[tokio::test]
async fn a_guest_that_never_closes_runs_out_of_its_own_handles() {
    let scene = Scene::of(limited(|limits| limits.handles = 50)).await;
    beside_a_neighbour(scene, async |scene| {
        let mut events = scene.sandbox.events();
        scene
            .expect("write f x; hoard file f => 50 EDQUOT \n write g x => EDQUOT")
            .await;
        scene.expect("release; hoard listing / => 25 EDQUOT").await;
        let streams = scene.ask("release; hoard stream f").await;
        assert!(streams.starts_with("50 quota"), "{streams}");

        let events = std::iter::from_fn(|| events.try_next());
        let refusals: Vec<_> = events.filter(|event| event.kind() == "limit").collect();
        assert_eq!(refusals.len(), 1);
        assert_eq!(refusals[0].guest(), Some("worker"));
        assert!(
            refusals[0]
                .field("message")
                .as_str()
                .unwrap()
                .contains("--limit handles=")
        );
    })
    .await;
}

#[tokio::test]
async fn unlinked_files_count_until_they_are_closed() {
    let scene = Scene::of(limited(|limits| limits.disk = 1000)).await;
    beside_a_neighbour(scene, async |scene| {
        let lines = "
            open h hidden wc; unlink hidden; pwrite h 0 900 => ok
            pwrite h 900 200 => ENOSPC
            stream other 200 => insufficient-space
            close h; stream other 900 => ok
        ";
        scene.expect(lines).await;
    })
    .await;
}

#[tokio::test]
async fn a_guest_that_is_stopped_gives_back_its_unlinked_files() {
    let scene = Scene::of(limited(|limits| limits.disk = 10 << 20)).await;
    let hog = scene.another_guest().await;
    let calls = "open h f wc; unlink f; pwrite h 0 4000000; pwrite h 4000000 4000000";
    assert_eq!(hog.ask(calls).await.unwrap(), "ok");
    scene
        .expect("open h g wc; truncate h 8000000 => ENOSPC")
        .await;
    hog.stop().await;
    scene.run("truncate h 8000000").await;
}

#[tokio::test]
async fn sparse_files_count_by_their_apparent_size() {
    beside_a_neighbour(Scene::empty().await, async |scene| {
        let lines = format!(
            "open h f wc; truncate h {TIB} => ENOSPC
             pwrite h {TIB} 1 => ENOSPC
             pwrite h {} 9 => ENOSPC
             stat f => file 0",
            i64::MAX
        );
        scene.expect(&lines).await;
    })
    .await;
}

#[tokio::test]
async fn holes_and_hard_links_do_not_expand_in_a_copy() {
    let (scene, out) = (
        Scene::of(limited(|limits| limits.disk = TIB)).await,
        tree(&[]),
    );
    let size = 64u64 << 30;
    scene
        .run(&format!(
            "open h f wc; put h start; pwrite h {} 3; truncate h {size}",
            size / 2
        ))
        .await;
    scene.run("mkdir d; link f d/g; link f h").await;
    let fork = Scene::in_sandbox(scene.sandbox.fork().await.unwrap()).await;
    fork.view.copy_out("/", out.path()).await.unwrap();

    assert_eq!(names(out.path()), ["d", "f", "h"]);
    let copy = fs::File::open(out.path().join("d/g")).unwrap();
    let metadata = copy.metadata().unwrap();
    assert_eq!((metadata.len(), metadata.nlink()), (size, 3));
    assert!(metadata.blocks() < 10_000);
    for (offset, expected) in [(0, b"start"), (size / 2 - 1, b"\0xxx\0")] {
        let mut bytes = [1; 5];
        rustix::io::pread(&copy, &mut bytes, offset).unwrap();
        assert_eq!(&bytes, expected);
    }
}

#[tokio::test]
async fn a_tree_of_any_depth_is_copied_listed_and_removed() {
    beside_a_neighbour(Scene::empty().await, async |scene| {
        scene.run("nest deep 5000").await;
        let changes = scene.sandbox.changes().await.unwrap();
        assert_eq!(changes[0].path, "/deep");

        let out = tree(&[]);
        let fork = scene.sandbox.fork().await.unwrap();
        fork.view().copy_out("/", out.path()).await.unwrap();
        fork.close().await.unwrap();
        scene
            .view
            .copy_in(out.path().join("deep"), "again")
            .await
            .unwrap();
        let descend = format!("open-at d d {} rd;", "d/".repeat(1000)).repeat(5);
        let calls = format!("open d again rd; {descend} open-at f d bottom r; drain f");
        assert_eq!(scene.ask(&calls).await, "deep");

        let in_place = host().sandbox().dir(out.path()).create().await.unwrap();
        in_place.view().remove("deep").await.unwrap();
        assert!(names(out.path()).is_empty());
    })
    .await;
}

#[tokio::test]
async fn no_link_leads_a_guest_or_the_host_out_of_the_sandbox() {
    let (root, out) = (tree(&["work/", "outside/secret"]), tree(&[]));
    let outside = root.path().join("outside");
    let before = fingerprint(&outside);
    let scene = Scene::of(host().sandbox().dir(root.path().join("work"))).await;
    beside_a_neighbour(scene, async |scene| {
        let view = &scene.view;
        for target in ["../outside", outside.to_str().unwrap()] {
            scene
                .run(&format!(
                    "mkdir d; symlink {target} link; symlink ../link d/inner"
                ))
                .await;
            let lines = "
                read link/secret => ENOENT
                write link/new x => ENOENT
                unlink d/inner/secret => ENOENT
                link link/secret mine => ENOENT
                touch link 1 => ENOENT
                ls link => ENOENT
            ";
            scene.expect(lines).await;
            assert_eq!(io_kind(view.read("link/secret").await), ErrorKind::NotFound);
            assert_eq!(
                io_kind(view.write("link/secret", "x").await),
                ErrorKind::NotFound
            );
            assert_eq!(io_kind(view.list("link").await), ErrorKind::NotFound);
            assert_eq!(
                io_kind(view.copy_out("link", out.path()).await),
                ErrorKind::NotFound
            );

            let fork = scene.sandbox.fork().await.unwrap();
            assert_eq!(
                io_kind(fork.view().read("link/secret").await),
                ErrorKind::NotFound
            );
            fork.close().await.unwrap();
            view.copy_out("/", out.path()).await.unwrap();
            assert!(!out.path().join("d/inner/secret").exists());
            view.remove("d").await.unwrap();
            view.remove("link").await.unwrap();
        }
    })
    .await;
    assert_eq!(fingerprint(&outside), before);
}

#[tokio::test]
async fn a_fifo_blocks_neither_a_guest_nor_the_host() {
    let (mounted, out) = (tree(&["f"]), tree(&[]));
    let fifo = mounted.path().join("fifo");
    rustix::fs::mknodat(CWD, &fifo, FileType::Fifo, Mode::RWXU, 0).unwrap();
    let builder = host()
        .sandbox()
        .files(mounted.path())
        .mount(mounted.path(), "/m");
    beside_a_neighbour(Scene::of(builder).await, async |scene| {
        let lines = "
            ls / => f m tmp
            ls /m => f fifo
            read /m/fifo => ENXIO
            write /m/fifo x => ENXIO
            ls /m/fifo => ENOTDIR
        ";
        scene.expect(lines).await;
        let view = &scene.view;
        assert_eq!(
            view.metadata("/m/fifo").await.unwrap().kind,
            FileKind::Other
        );
        assert!(view.read("/m/fifo").await.is_err());
        assert!(view.write("/m/fifo", "x").await.is_err());
        assert!(
            view.copy_out("/m/fifo", out.path().join("copy"))
                .await
                .is_err()
        );
        view.copy_out("/m", out.path()).await.unwrap();
        assert_eq!(names(out.path()), ["f"]);

        let fork = scene.sandbox.fork().await.unwrap();
        assert!(fork.view().copy_in(&fifo, "copy").await.is_err());
        fork.view().copy_in(mounted.path(), "copy").await.unwrap();
        assert_eq!(fork.view().list("copy").await.unwrap().len(), 1);
    })
    .await;
}

#[tokio::test]
async fn a_guest_that_makes_endless_names_is_refused() {
    let scene = Scene::of(limited(|limits| limits.files = 6)).await;
    beside_a_neighbour(scene, async |scene| {
        let lines = "
            mkdir d; write d/f x; link d/f g; symlink g l; write /tmp/t x => ok
            write more x => ENOSPC
            mkdir more => ENOSPC
            link g more => ENOSPC
            symlink g more => ENOSPC
            mkdir d => EEXIST
            write g again; rename l g; mkdir more => ok
        ";
        scene.expect(lines).await;
    })
    .await;
}
