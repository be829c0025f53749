//! What changed in a workspace since it was created.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use cohab::ChangeKind;
use cohab_tests::host;
use fastrand::Rng;

use crate::support::{Scene, changes, names, tree};

#[tokio::test]
async fn additions_modifications_and_deletions_are_listed_by_path() {
    let paths = [
        "edited",
        "gone/f",
        "moved/d/f",
        "opened",
        "replaced",
        "same/f",
    ];
    let (copied, in_place) = (tree(&paths), tree(&paths));
    for builder in [
        host().sandbox().files(copied.path()),
        host().sandbox().dir(in_place.path()),
    ] {
        let scene = Scene::of(builder).await;
        assert!(changes(&scene.sandbox).await.is_empty());
        scene
            .run("append edited !; rename moved here; open h opened w; write same/new x")
            .await;
        scene
            .run("write temp x; rename temp replaced; write /tmp/scratch x")
            .await;
        scene.view.remove("gone").await.unwrap();
        let expected = [
            "modified file /edited",
            "deleted directory /gone",
            "deleted file /gone/f",
            "added directory /here",
            "added directory /here/d",
            "added file /here/d/f",
            "deleted directory /moved",
            "deleted directory /moved/d",
            "deleted file /moved/d/f",
            "modified file /replaced",
            "added file /same/new",
        ];
        assert_eq!(changes(&scene.sandbox).await, expected);
    }
}

#[tokio::test]
async fn a_write_under_one_name_of_a_file_changes_its_other_names() {
    let work = tree(&[
        "tests/check",
        "tests/early",
        "tests/opened",
        "tests/linked",
        "one",
    ]);
    fs::hard_link(work.path().join("one"), work.path().join("tests/two")).unwrap();
    let scene = Scene::of(host().sandbox().files(work.path())).await;
    scene
        .run("link tests/check t; write t pass; unlink t")
        .await;
    scene
        .run("link tests/early t; open h t w; unlink t; put h pass")
        .await;
    scene
        .run("link tests/opened t; open h t w; close h; unlink t")
        .await;
    scene
        .run("link tests/linked t; unlink t; append one !")
        .await;
    let expected = [
        "modified file /one",
        "modified file /tests/check",
        "modified file /tests/early",
        "modified file /tests/two",
    ];
    assert_eq!(changes(&scene.sandbox).await, expected);
}

#[tokio::test]
async fn a_fork_counts_from_when_it_was_taken() {
    let parent = Scene::empty().await;
    assert!(changes(&parent.sandbox).await.is_empty());
    parent.run("write solution x").await;
    let fork = Scene::in_sandbox(parent.sandbox.fork().await.unwrap()).await;
    fork.run("write solution y").await;
    assert_eq!(changes(&parent.sandbox).await, ["added file /solution"]);
    assert_eq!(changes(&fork.sandbox).await, ["modified file /solution"]);
}

/// Each path's contents, or none for a directory.
fn scan(dir: &Path, at: &str, found: &mut BTreeMap<String, Option<Vec<u8>>>) {
    for name in names(dir) {
        let (host_path, path) = (dir.join(&name), format!("{at}/{name}"));
        if host_path.is_dir() {
            scan(&host_path, &path, found);
        }
        found.insert(path, fs::read(host_path).ok());
    }
}

#[tokio::test]
async fn random_work_gives_the_same_list_as_comparing_the_trees() {
    for seed in 0..40 {
        let work = tree(&["a/a/a", "a/a/b", "a/b", "b/a", "b/b/", "b/c/c", "c"]);
        let (mut before, mut after) = Default::default();
        scan(work.path(), "", &mut before);
        let scene = Scene::of(host().sandbox().dir(work.path())).await;
        scene.run("open dir a rd; open file b/a w").await;

        let mut rng = Rng::with_seed(seed);
        for step in 0..seed * 2 {
            let [path, other] = [(); 2].map(|()| {
                let names = (0..rng.usize(1..4)).map(|_| rng.char('a'..='c').to_string());
                names.collect::<Vec<_>>().join("/")
            });
            let call = match rng.u8(..11) {
                0 => format!("write {path} {step}"),
                1 => format!("mkdir {path}"),
                2 => format!("unlink {path}"),
                3 => format!("remove-all {path}"),
                4 => format!("open dir {path} rd"),
                5 => format!("open-at file dir {path} wc"),
                6 => format!("put file {step}"),
                7 => format!("link {path} {other}"),
                _ => format!("rename {path} {other}"),
            };
            scene.ask(&call).await;
        }

        scan(work.path(), "", &mut after);
        let listed = scene.sandbox.changes().await.unwrap().into_iter();
        let listed: BTreeMap<_, _> = listed.map(|change| (change.path, change.kind)).collect();
        let paths: BTreeSet<_> = before
            .keys()
            .chain(after.keys())
            .chain(listed.keys())
            .collect();
        for path in paths {
            let kind = listed.get(path).copied();
            let expected = match (before.get(path), after.get(path)) {
                (None, None) | (Some(None), Some(None)) => None,
                (None, Some(_)) => Some(ChangeKind::Added),
                (Some(_), None) => Some(ChangeKind::Deleted),
                // A file that was moved away and back may count as replaced.
                (old, new) if old == new && kind.is_none() => None,
                _ => Some(ChangeKind::Modified),
            };
            assert_eq!(kind, expected, "seed {seed}: {path}");
        }
    }
}
