//! `cohab image`

use serde_json::json;

use crate::fixtures::TestImage;
use crate::home::{Home, refused, succeed};

fn save(home: &Home, name: &str, version: &str) -> String {
    let image = TestImage::versioned(version);
    home.write(name, image.docker_archive());
    image.digest()
}

#[test]
fn an_image_goes_with_its_last_name_and_a_layer_with_its_last_image() {
    let home = Home::new();
    let one = save(&home, "a.tar", "1");
    save(&home, "same.tar", "1");
    let two = save(&home, "b.tar", "22");
    let printed = succeed(&mut home.cohab(&["pull", "a.tar", "same.tar"]));
    assert_eq!(printed, format!("{one}\n{one}"));
    assert_eq!(
        home.json(&["pull", "b.tar"]),
        json!({ "name": "b.tar", "digest": two })
    );

    let table = succeed(&mut home.cohab(&["ls"]));
    let row = table.lines().find(|row| row.ends_with("/b.tar")).unwrap();
    assert!(
        row.starts_with(&two[7..19]) && row.contains(" 2 B "),
        "{table}"
    );
    assert_eq!(table.lines().count(), 4);

    let forgotten = json!({ "names": [home.path("a.tar")], "digests": [], "bytes": 0 });
    assert_eq!(home.json(&["rm", "a.tar"]), forgotten);
    home.sh("rm same.tar");
    assert_eq!(home.json(&["rm", "same.tar"])["digests"], json!([one]));
    assert_eq!(home.count("layers"), 2);
    assert_eq!(
        home.json(&["rm", &two[7..19]])["names"],
        json!([home.path("b.tar")])
    );
    assert_eq!((home.json(&["ls"]), home.count("layers")), (json!([]), 0));
}

#[test]
fn prune_removes_only_what_has_lost_its_name() {
    let home = Home::new();
    let (replaced, deleted) = (save(&home, "a.tar", "1"), save(&home, "b.tar", "2"));
    succeed(&mut home.cohab(&["pull", "a.tar", "b.tar"]));
    let kept = save(&home, "a.tar", "3");
    succeed(&mut home.cohab(&["pull", "a.tar"]));
    assert_eq!(home.json(&["prune"])["digests"], json!([replaced]));
    home.sh("rm b.tar");
    assert_eq!(home.json(&["prune"])["digests"], json!([deleted]));
    let printed = succeed(&mut home.cohab(&["prune", "--all"]));
    assert!(
        printed.ends_with(&format!("deleted {kept}\nfreed 1 B")),
        "{printed}"
    );
}

#[test]
fn one_bad_name_fails_the_command_but_not_the_others() {
    let home = Home::new();
    save(&home, "a.tar", "1");
    let mut pull = home.cohab(&["pull", "missing.tar", "host", "a.tar"]);
    refused(&mut pull, &["missing.tar", "nothing to pull"]);
    assert_eq!(home.count("images"), 1);
    let mut remove = home.cohab(&["rm", "missing.tar", "", "sha256:", "a.tar"]);
    assert_eq!(
        refused(&mut remove, &[])
            .matches("is not in the store")
            .count(),
        3
    );
    assert_eq!(home.count("images"), 0);
}

#[test]
fn the_store_is_in_the_users_cache_by_default() {
    let home = Home::new();
    succeed(home.cohab(&["ls"]).env("COHAB_STORE", ""));
    assert!(home.path(".cache/cohab-images/format").exists());
}

#[test]
fn a_bar_is_drawn_only_at_a_terminal() {
    let home = Home::new();
    home.write("a.tar", TestImage::large().docker_archive());
    let pull = format!("{} image pull a.tar", cohab_tests::cohab_binary().display());
    let drawn = home.sh(&format!("TERM=xterm script -qec '{pull}' /dev/null"));
    assert!(drawn.contains("/1.00 MiB"), "{drawn:?}");
    home.json(&["prune", "--all"]);
    assert_eq!(
        home.sh(&format!("TERM=xterm {pull} 2>&1")),
        TestImage::large().digest()
    );
}
