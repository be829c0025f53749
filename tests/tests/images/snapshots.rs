//! Images that are made here: their names, their owners, the cache, and how long they are kept.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use cohab::{Error, Host};
use cohab_images::{Base, Content, FileInfo, Image};
use serde_json::json;

use crate::fixtures::{Tar, TestImage};
use crate::home::{Home, Running, refused, until};

pub fn host(home: &Home) -> Host {
    let builder = Host::builder().image_store(home.store.path());
    builder.pool(false).build().unwrap()
}

/// A snapshot of a sandbox that has `text` in a file.
pub async fn snapshot(host: &Host, name: Option<&str>, text: &str) -> cohab::Result<String> {
    let sandbox = host.sandbox().create().await?;
    sandbox.view().write("/text", text).await?;
    match name {
        Some(name) => sandbox.snapshot(name).await,
        None => sandbox.snapshot_unnamed().await,
    }
}

#[tokio::test]
async fn a_name_moves_to_the_latest_snapshot_and_is_never_pulled() {
    let home = Home::new();
    let host = host(&home);
    let old = snapshot(&host, Some("task:1"), "old").await.unwrap();
    let live = host.sandbox().image("task:1").create().await.unwrap();
    let new = snapshot(&host, Some("task:1"), "new").await.unwrap();
    assert_eq!(host.resolve_image("task:1").await.unwrap(), new);
    assert_eq!(home.json(&["ls"])[0]["names"], json!(["task:1"]));
    snapshot(&host, Some("localhost:1/task"), "new")
        .await
        .unwrap();
    refused(
        &mut home.cohab(&["pull", "localhost:1/task"]),
        &["never pulled"],
    );

    let fork = live.fork().await.unwrap();
    live.close().await.unwrap();
    drop(live);
    assert!(!home.json(&["prune", "--all"]).to_string().contains(&old));
    assert_eq!(fork.view().read("/text").await.unwrap(), b"old");
    fork.close().await.unwrap();
    drop(fork);
    assert_eq!(home.json(&["prune"])["digests"], json!([old]));
}

#[tokio::test]
async fn files_keep_their_owners_and_new_ones_are_the_default_users() {
    let home = Home::new();
    let layer = Tar::new().dir("etc", 0o755).files("etc/roots");
    let mut image = TestImage::new([layer.owner(7).dir("home", 0o755).files("home/old")]);
    image.config["config"] = json!({ "User": "9:9", "WorkingDir": "/home", "Env": ["A=b"] });
    home.write("image.tar", image.docker_archive());
    let builder = host(&home)
        .sandbox()
        .image(home.path("image.tar").to_str().unwrap());
    let sandbox = builder.create().await.unwrap();
    for path in ["/etc/roots", "/home/old", "/home/new"] {
        sandbox.view().write(path, "changed").await.unwrap();
    }
    let image = home
        .resolve(&sandbox.snapshot_unnamed().await.unwrap())
        .await
        .unwrap();
    let owners = image.attributes().unwrap().iter();
    let owners: Vec<_> = owners
        .map(|it| (it.path.to_str().unwrap(), it.uid))
        .collect();
    assert_eq!(owners, [("home", 7), ("home/new", 9), ("home/old", 7)]);
    assert_eq!(
        (image.user(), image.working_dir()),
        (Some("9:9"), Some("/home"))
    );
    assert!(image.native() && image.env().contains(&("A".into(), "b".into())));
    sandbox.close().await.unwrap();
}

#[tokio::test]
async fn a_sparse_file_stays_sparse() {
    let home = Home::new();
    home.sh("mkdir work; truncate -s 5M work/f; echo middle >> work/f; truncate -s 20M work/f");
    let sandbox = host(&home)
        .sandbox()
        .dir(home.path("work"))
        .create()
        .await
        .unwrap();
    sandbox.snapshot("sparse").await.unwrap();
    let kib = home.sh("cmp work/f store/layers/*/fs/f; du -sk store | cut -f1");
    assert!(kib.parse::<u32>().unwrap() < 1024, "{kib}");
}

#[tokio::test]
async fn the_first_stores_snapshots_open_and_can_be_saved() {
    let (home, other) = (Home::new(), Home::new());
    home.write(
        "sample.tar",
        include_bytes!("../../released/samples/store-1-snapshots.tar"),
    );
    home.sh("tar xpf sample.tar --no-same-owner");
    let items = home.store.list().await.unwrap();
    let mut kinds = Vec::from_iter(items.iter().map(|it| (it.names.join(" "), it.cached)));
    kinds.sort();
    let expected = [("", false), ("", true), ("task:1", false)];
    assert_eq!(
        kinds,
        expected.map(|(name, cached)| (name.to_owned(), cached))
    );
    let digest = home.json(&["save", "task:1", "-o", "task.tar"])["digest"].clone();
    let builder = host(&other)
        .sandbox()
        .image(home.path("task.tar").to_str().unwrap());
    let sandbox = builder.create().await.unwrap();
    assert_eq!(sandbox.view().read("/text").await.unwrap(), b"first");
    assert_eq!(sandbox.view().read("/more").await.unwrap(), b"second");
    assert_eq!(other.json(&["ls"])[0]["digest"], digest);
}

#[tokio::test]
async fn no_image_from_elsewhere_gets_the_hosts_programs() {
    let home = Home::new();
    let mut image = TestImage::versioned("1");
    image.config["config"] = json!({ "Labels": { "cohab.base": "host" } });
    home.write("a.tar", image.docker_archive());
    refused(&mut home.cohab(&["pull", "a.tar"]), &["cohab.base"]);
    let sandbox = host(&home).sandbox().image("host").create().await.unwrap();
    sandbox.snapshot("mine").await.unwrap();
    refused(
        &mut home.cohab(&["save", "mine", "-o", "b.tar"]),
        &["made from `host`"],
    );
    sandbox.close().await.unwrap();
}

#[tokio::test]
async fn merged_layers_show_what_they_showed_apart() {
    let home = Home::new();
    let filler = |number: usize| Tar::new().file("count", number.to_string());
    let mut layers = vec![Tar::new().files("low/a low/b gone/a file/a opaque/a")];
    layers.extend((1..58).map(filler));
    layers.extend([
        Tar::new()
            .file("first", "linked")
            .hard_link("second", "first")
            .hard_link("third", "first"),
        Tar::new().files("low/.wh.a .wh.gone file opaque/.wh..wh..opq opaque/b brief"),
        Tar::new()
            .dir("shut", 0o000)
            .file("shut/f", "inside")
            .symlink("link", "a//b"),
        Tar::new()
            .files(".wh.first .wh.brief shut/more")
            .dir("file", 0o700),
        Tar::new().files("gone/b file/b"),
        filler(63),
    ]);
    let base = home
        .import(TestImage::new(layers).docker_archive())
        .await
        .unwrap();
    let mut writer = home.store.new_layer().unwrap();
    writer
        .add("top".as_ref(), FileInfo::default(), Content::Fifo)
        .unwrap();
    let layer = writer.finish().unwrap();
    let merged = home
        .store
        .snapshot(Base::Image(base.clone()), layer, None)
        .await
        .unwrap();
    assert_eq!((base.layers().len(), merged.layers().len()), (65, 33));

    let script = "find . -mindepth 1 ! -name top -printf '%P %M %l\\n' | sort
        cat count second third shut/f; [ second -ef third ]";
    let describe = |image: &Image| home.in_overlay(image, script);
    assert_eq!(describe(&merged), describe(&base));
    assert!(describe(&merged).ends_with("63linkedlinkedinside"));
}

#[tokio::test]
async fn an_image_is_made_once_for_a_key_and_a_failure_is_not_kept() {
    let home = Home::new();
    // Each host has a handle of its own on the store, as another process would.
    let (hosts, runs) = ([host(&home), host(&home)], AtomicUsize::new(0));
    let ask = async |number: usize, key: &str, rebuild: bool| {
        let host = &hosts[number % 2];
        let make = async {
            // Let every caller begin first: a rebuild that began after this one ended would run too.
            tokio::task::yield_now().await;
            match runs.fetch_add(1, SeqCst) {
                0 => Err(Error::Failed("the first try".into())),
                run => snapshot(host, None, &run.to_string()).await,
            }
        };
        host.cached_image(key, rebuild, make).await
    };
    assert!(matches!(ask(0, "key", false).await, Err(Error::Failed(_))));
    let mut images = Vec::new();
    for (key, rebuild) in [("key", false), ("key", true), ("other", false)] {
        let all = (0..16).map(|number| ask(number, key, rebuild));
        images.extend(futures::future::try_join_all(all).await.unwrap());
    }
    images.dedup();
    assert_eq!((images.len(), runs.load(SeqCst)), (3, 4));
    assert_eq!(ask(0, "key", false).await.unwrap(), images[1]);

    home.json(&["rm", &images[1]]);
    ask(0, "key", false).await.unwrap();
    assert_eq!(runs.load(SeqCst), 5);
}

/// Run by the next test, in a process that it kills.
#[tokio::test]
#[ignore = "it never ends"]
async fn make_an_image_for_ever() {
    let make = async {
        std::fs::write("started", "").unwrap();
        std::future::pending().await
    };
    let host = Host::builder().pool(false).build().unwrap();
    host.cached_image("key", false, make).await.unwrap();
}

#[tokio::test]
async fn a_key_is_free_again_once_its_maker_is_killed() {
    let home = Home::new();
    let mut command = home.command(std::env::current_exe().unwrap());
    command.args(["--ignored", "make_an_image_for_ever"]);
    let maker = Running(command.stdout(std::process::Stdio::null()).spawn().unwrap());
    until(|| home.path("started").exists());
    let host = host(&home);
    let mut ours = std::pin::pin!(host.cached_image("key", false, snapshot(&host, None, "")));
    assert!(
        tokio::time::timeout(Duration::from_millis(300), &mut ours)
            .await
            .is_err()
    );
    assert_eq!(home.count("images"), 0);
    drop(maker);
    assert!(ours.await.unwrap().starts_with("sha256:"));
}

#[tokio::test]
async fn prune_spares_an_unnamed_snapshot_for_an_hour_and_a_cached_one_for_a_week_after_its_use() {
    let home = Home::new();
    let host = host(&home);
    let cached = async |key| {
        host.cached_image(key, false, snapshot(&host, None, key))
            .await
            .unwrap()
    };
    let (unnamed, _named) = (
        snapshot(&host, None, "1").await.unwrap(),
        snapshot(&host, Some("named"), "2").await,
    );
    let (unused, used) = (cached("unused").await, cached("used").await);
    let age = |by: &str| home.sh(&format!("touch -d '{by} ago' store/names/*"));
    age("50 minutes");
    assert_eq!(home.json(&["prune"])["digests"], json!([]));
    age("6 days");
    assert_eq!(home.json(&["prune"])["digests"], json!([unnamed]));
    age("8 days");
    assert_eq!(cached("used").await, used);
    let removed = home.json(&["prune"]);
    assert_eq!(
        (&removed["digests"], &removed["names"]),
        (&json!([unused]), &json!([]))
    );
    let listed = home.json(&["ls"]);
    assert_eq!(
        (&listed[0]["cached"], &listed[0]["names"]),
        (&json!(true), &json!([]))
    );
    home.json(&["prune", "--all"]);
    assert_eq!(
        ["images", "layers", "names"].map(|area| home.count(area)),
        [0; 3]
    );
}
