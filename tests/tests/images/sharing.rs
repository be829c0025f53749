//! One store, with many users at once and some that die.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::future::try_join_all;
use serde_json::json;

use crate::fixtures::{TestImage, read};
use crate::home::{Home, Running, refused, succeed, until};
use crate::servers::{Action, Registry, Relay};

/// A relay that stops halfway through the layer, the first time.
fn stalling(registry: &Registry) -> (Relay, String) {
    registry.push(&TestImage::large(), "app");
    let relay = Relay::start(&registry.host, |_, seen| match seen {
        0 => Action::Stall(600_000),
        _ => Action::Pass,
    });
    let name = format!("{}/app", relay.host);
    (relay, name)
}

fn is_unpacking(home: &Home) -> bool {
    !home
        .sh("find store/tmp -name noise 2>/dev/null || true")
        .is_empty()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_callers_and_processes_pull_once() {
    let (registry, home) = (Registry::start(), Home::new());
    registry.push(&TestImage::large(), "app");
    let relay = Relay::start(&registry.host, |_, _| Action::Pass);
    let name = format!("{}/app", relay.host);
    let source = home.source(&name);
    let start = |_| {
        Running(
            home.cohab(&["pull", &name])
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        )
    };
    let processes: Vec<_> = (0..4).map(start).collect();
    let images = try_join_all((0..1000).map(|_| home.store.resolve(&source))).await;
    let images = images.unwrap();
    for mut process in processes {
        assert!(process.0.wait().unwrap().success());
    }
    // Each pull reads the configuration, and only the first reads the layer.
    assert!(relay.count("/manifests/") <= 5);
    assert_eq!(relay.count("/blobs/"), relay.count("/manifests/") + 1);
    let open = format!(
        "ls -l /proc/{}/fd | grep -c $PWD/store/",
        std::process::id()
    );
    assert_eq!((images.len(), home.sh(&open).as_str()), (1000, "1"));
}

#[tokio::test]
async fn a_lease_keeps_an_image_from_other_processes() {
    let home = Home::new();
    let held = home
        .import(TestImage::versioned("1").docker_archive())
        .await
        .unwrap();
    home.write("other.tar", TestImage::versioned("2").docker_archive());
    let other = succeed(&mut home.cohab(&["pull", "other.tar"]));
    refused(&mut home.cohab(&["rm", "image.tar"]), &["in use"]);
    assert_eq!(home.json(&["prune", "--all"])["digests"], json!([other]));
    assert_eq!(home.paths(&held), "bin bin/sh etc version");
    let listed = &home.json(&["ls"])[0];
    assert_eq!(
        (&listed["in_use"], &listed["names"]),
        (&json!(true), &json!([home.path("image.tar")]))
    );

    let clone = held.clone();
    drop(held);
    refused(
        &mut home.cohab(&["rm", &clone.digest().to_string()]),
        &["in use"],
    );
    drop(clone);
    succeed(&mut home.cohab(&["rm", "image.tar"]));
    assert_eq!(home.count("layers"), 0);
}

#[test]
fn a_killed_pull_leaves_nothing_that_the_next_one_trusts() {
    let (registry, home) = (Registry::start(), Home::new());
    let (_relay, name) = stalling(&registry);
    let pulling = Running(home.cohab(&["pull", &name]).spawn().unwrap());
    until(|| is_unpacking(&home));
    home.json(&["prune", "--all"]);
    assert!(is_unpacking(&home), "prune took the files of a live pull");
    drop(pulling);
    assert_eq!((home.json(&["ls"]), home.count("layers")), (json!([]), 0));
    assert_eq!(
        succeed(&mut home.cohab(&["pull", &name])),
        TestImage::large().digest()
    );
    assert_eq!(home.count("tmp"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_call_stops_and_cleans_up() {
    let (registry, home) = (Registry::start(), Home::new());
    let (relay, name) = stalling(&registry);
    let (store, source) = (home.store.clone(), home.source(&name));
    let pulling = tokio::spawn(async move { store.resolve(&source).await });
    until(|| is_unpacking(&home));
    pulling.abort();
    until(|| home.count("tmp") == 0);
    assert_eq!((home.count("layers"), relay.count("range:")), (0, 0));
    home.resolve(&name).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_all_the_time_never_breaks_an_import_or_a_leased_image() {
    let home = Home::new();
    let done = AtomicBool::new(false);
    let use_image = async |version: &str| {
        let (store, name) = (home.reopened(), format!("{version}.tar"));
        home.write(&name, TestImage::versioned(version).docker_archive());
        for _ in 0..100 {
            let image = store.resolve(&home.source(&name)).await.unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            assert_eq!(read(&image, "version") + &read(&image, "bin/sh"), version);
            drop(image);
            store.prune_all().await.unwrap();
        }
    };
    let users = async {
        tokio::join!(use_image("1"), use_image("2"), use_image("3"));
        done.store(true, Ordering::Relaxed);
    };
    let pruner = async {
        while !done.load(Ordering::Relaxed) {
            home.store.prune_all().await.unwrap();
        }
    };
    tokio::join!(users, pruner);
    home.store.prune_all().await.unwrap();
    assert_eq!(
        ["images", "layers", "tmp"].map(|area| home.count(area)),
        [0; 3]
    );
}

#[tokio::test]
async fn what_was_deleted_by_hand_is_imported_again() {
    let home = Home::new();
    home.import(TestImage::versioned("1").docker_archive())
        .await
        .unwrap();
    for path in ["store/layers/*", "store"] {
        home.sh(&format!("rm -r {path}"));
        assert_eq!(
            read(&home.resolve("image.tar").await.unwrap(), "version"),
            "1"
        );
    }
}
