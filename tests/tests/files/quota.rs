//! The `disk` and `files` limits count exactly.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use crate::support::{Scene, limited, tree};

const DISK: u64 = 3000;
const FILES: usize = 7;
const VOLUMES: [&str; 3] = ["", "/tmp", "/m"];

/// Files are indexes into `sizes`.
#[derive(Default)]
struct Model {
    sizes: Vec<u64>,
    names: BTreeMap<String, usize>,
    handles: BTreeMap<u8, usize>,
}

impl Model {
    fn used(&self) -> u64 {
        let live: BTreeSet<_> = self.names.values().chain(self.handles.values()).collect();
        live.into_iter().map(|file| self.sizes[*file]).sum()
    }

    fn resize(&mut self, file: usize, size: u64) -> &'static str {
        if self.used() - self.sizes[file] + size > DISK {
            return "ENOSPC";
        }
        self.sizes[file] = size;
        "ok"
    }

    fn name(&mut self, path: &str, file: usize) -> &'static str {
        if self.names.len() == FILES {
            return "ENOSPC";
        }
        self.names.insert(path.into(), file);
        "ok"
    }

    fn open(&mut self, handle: u8, path: &str, truncate: bool) -> &'static str {
        self.sizes.push(0);
        if !self.names.contains_key(path) && self.name(path, self.sizes.len() - 1) != "ok" {
            return "ENOSPC";
        }
        let file = self.names[path];
        self.handles.insert(handle, file);
        self.resize(file, if truncate { 0 } else { self.sizes[file] })
    }

    /// A random call, and the reply that it must get.
    fn step(&mut self, rng: &mut Rng) -> (String, &'static str) {
        let volume = VOLUMES[rng.usize(..VOLUMES.len())];
        let [path, other] = [(); 2].map(|()| format!("{volume}/{}", rng.u8(..4)));
        let (handle, amount) = (rng.u8(..4), rng.u64(1..1200));
        let (named, open) = (
            self.names.get(&path).copied(),
            self.handles.get(&handle).copied(),
        );
        match (rng.u8(..9), named, open) {
            (0 | 1, _, Some(file)) => {
                let offset = rng.u64(..1000);
                let size = self.sizes[file].max(offset + amount);
                (
                    format!("pwrite {handle} {offset} {amount}"),
                    self.resize(file, size),
                )
            }
            (2, _, Some(file)) => (
                format!("truncate {handle} {amount}"),
                self.resize(file, amount),
            ),
            (3, _, Some(_)) => {
                self.handles.remove(&handle);
                (format!("close {handle}"), "ok")
            }
            (4, Some(_), _) => {
                self.names.remove(&path);
                (format!("unlink {path}"), "ok")
            }
            (5, Some(file), _) => {
                if self.names.insert(other.clone(), file) != Some(file) {
                    self.names.remove(&path);
                }
                (format!("rename {path} {other}"), "ok")
            }
            (6, Some(file), _) if !self.names.contains_key(&other) => {
                (format!("link {path} {other}"), self.name(&other, file))
            }
            (7, Some(file), _) => {
                let reply = self.resize(file, self.sizes[file] + amount);
                (
                    format!("stream {path} {amount}"),
                    if reply == "ok" {
                        reply
                    } else {
                        "insufficient-space"
                    },
                )
            }
            _ => {
                let flags = ["wc", "wc", "wct"][rng.usize(..3)];
                (
                    format!("open {handle} {path} {flags}"),
                    self.open(handle, &path, flags == "wct"),
                )
            }
        }
    }
}

/// Asserts that exactly `room` bytes are left, using the handle `gauge` on an empty file.
async fn expect_room(scene: &Scene, room: u64) {
    let lines = format!(
        "truncate gauge {} => ENOSPC \n truncate gauge {room}; truncate gauge 0 => ok",
        room + 1
    );
    scene.expect(&lines).await;
}

const GAUGE: &str = "open gauge /gauge wc; unlink /gauge";

#[tokio::test]
async fn random_operations_agree_with_a_model() {
    for seed in 0..8 {
        let mounted = tree(&[]);
        let builder = limited(|limits| (limits.disk, limits.files) = (DISK, FILES as u64));
        let scene = Scene::of(builder.mount(mounted.path(), "/m")).await;
        scene.run(GAUGE).await;
        let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
        let mut refusals = 0;
        for step in 0..400 {
            let (call, reply) = model.step(&mut rng);
            assert_eq!(
                scene.ask(&call).await,
                reply,
                "seed {seed}, step {step}: {call}"
            );
            expect_room(&scene, DISK - model.used()).await;
            refusals += usize::from(reply != "ok");
        }
        assert!(refusals > 10, "seed {seed} hardly reached the limits");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn guests_racing_over_the_same_names_leave_the_count_exact() {
    let scene = Scene::of(limited(|limits| (limits.disk, limits.files) = (1 << 20, 3))).await;
    scene.run(GAUGE).await;
    let race = async || scene.another_guest().await.ask("race 2000").await.unwrap();
    assert_eq!(
        futures::future::join_all([(); 4].map(|()| race())).await,
        ["ok"; 4]
    );
    for entry in scene.view.list("/").await.unwrap() {
        if entry.name != "tmp" {
            scene.view.remove(entry.name).await.unwrap();
        }
    }
    expect_room(&scene, 1 << 20).await;
    scene
        .expect("mkdir a; mkdir b; mkdir c => ok \n mkdir d => ENOSPC")
        .await;
}

#[tokio::test]
async fn files_that_were_there_at_the_start_are_free_and_can_be_rewritten() {
    let work = tree(&["twenty-bytes-of-text"]);
    let scene = Scene::of(limited(|limits| limits.disk = 5).dir(work.path())).await;
    scene.run(GAUGE).await;
    expect_room(&scene, 5).await;
    scene
        .run("write twenty-bytes-of-text twenty-two-bytes-of-it")
        .await;
    expect_room(&scene, 3).await;
}

#[tokio::test]
async fn links_and_the_owners_work_count_too() {
    let source = tree(&["d/four", "d/e/nine"]);
    let scene = Scene::of(limited(|limits| limits.disk = 100)).await;
    scene.run(GAUGE).await;
    scene.view.copy_in(source.path(), "/").await.unwrap();
    scene
        .run("symlink target d/link; link d/four d/e/again")
        .await;
    expect_room(
        &scene,
        100 - ("d/four".len() + "d/e/nine".len() + "target".len()) as u64,
    )
    .await;
    scene.view.remove("d").await.unwrap();
    expect_room(&scene, 100).await;
}

#[tokio::test]
async fn a_directory_counts_past_its_first_block_until_it_is_removed() {
    const DISK: u64 = 1 << 20;
    let work = tree(&[]);
    let scene = Scene::of(limited(|limits| limits.disk = DISK).dir(work.path())).await;
    let counted = |dir| {
        work.path()
            .join(dir)
            .metadata()
            .unwrap()
            .len()
            .saturating_sub(4096)
    };
    let for_each_name = async |call: fn(String) -> String| {
        let calls: Vec<_> = (0..300).map(|n| call(format!("{n:0200}"))).collect();
        scene.ask(&calls.join(";")).await
    };
    scene.run(&format!("{GAUGE}; mkdir a; mkdir b")).await;
    assert_eq!(for_each_name(|name| format!("mkdir a/{name}")).await, "ok");
    assert!(
        counted("a") > 0,
        "this file system gives directories no size"
    );
    expect_room(&scene, DISK - counted("a")).await;

    let move_across = |name| format!("rename a/{name} b/{name}");
    assert_eq!(for_each_name(move_across).await, "ok");
    expect_room(&scene, DISK - counted("a") - counted("b")).await;
    scene.run("rmdir a").await;
    scene.view.remove("b").await.unwrap();
    expect_room(&scene, DISK).await;

    scene.run(&format!("truncate gauge {DISK}; mkdir a")).await;
    assert_eq!(
        for_each_name(|name| format!("mkdir a/{name}")).await,
        "ENOSPC"
    );
}
