//! What an image value means. Nothing here is resolved.

use std::path::Path;

use cohab_images::{ErrorKind, Source};

use crate::fixtures::{assert_fails, digest};
use crate::home::Home;

#[test]
fn references_are_completed_as_docker_completes_them() {
    let pinned = format!("r.example/app@{}", digest(""));
    for (value, whole) in [
        ("python:3.13", "docker.io/library/python:3.13"),
        ("debian", "docker.io/library/debian:latest"),
        ("host:1", "docker.io/library/host:1"),
        ("team/a__b", "docker.io/team/a__b:latest"),
        ("index.docker.io/debian", "docker.io/library/debian:latest"),
        ("R.example:5000/a/b:V1", "r.example:5000/a/b:V1"),
        ("localhost/app", "localhost/app:latest"),
        ("[::1]:5000/app", "[::1]:5000/app:latest"),
        (&pinned.replace('@', ":1@"), &pinned),
    ] {
        let source = Source::parse(value, Path::new("/nowhere")).unwrap();
        assert!(matches!(source, Source::Registry(_)), "{value}");
        assert_eq!(source.to_string(), whole);
        assert_eq!(whole.parse::<Source>().unwrap(), source);
    }
}

#[test]
fn a_malformed_value_is_refused_with_the_rule() {
    for (value, rule) in [
        ("", "empty"),
        ("Python", "lower case"),
        ("two words", "lower case"),
        ("python:", "a tag has"),
        ("python@sha256:12", "64 hexadecimal"),
        ("sha256:12", "64 hexadecimal"),
        ("docker://python", "without a scheme"),
        ("r.example:99999/app", "HOST:PORT"),
        (&"a".repeat(100_000), "255 bytes"),
    ] {
        assert_fails(value.parse::<Source>(), ErrorKind::Invalid, rule);
    }
}

#[tokio::test]
async fn what_looks_like_a_path_is_one_even_if_it_is_missing() {
    let home = Home::new();
    for value in [
        "./a",
        ".a",
        "a/",
        "debian.tar",
        "a/b.tar.gz",
        "a.TGZ",
        "a.tar.zst",
    ] {
        assert_eq!(home.source(value), Source::Path(home.path(value)));
        assert_fails(
            home.resolve(value).await,
            ErrorKind::NotFound,
            "cannot read",
        );
    }
    assert_eq!(home.source("/a"), Source::Path("/a".into()));
    assert_eq!(home.source("host"), Source::Host);
    assert_fails(
        home.resolve("host").await,
        ErrorKind::Invalid,
        "never stored",
    );
}

#[test]
fn a_bare_name_is_a_directory_only_if_that_holds_an_image() {
    let home = Home::new();
    home.sh("mkdir -p python/src rootfs/usr/bin layout host/usr/bin; touch layout/oci-layout");
    assert!(matches!(home.source("python"), Source::Registry(_)));
    assert_eq!(home.source("rootfs"), Source::Path(home.path("rootfs")));
    assert_eq!(home.source("layout"), Source::Path(home.path("layout")));
    assert_eq!(home.source("host"), Source::Host);
}

#[test]
fn a_task_may_name_a_reference_or_a_path_below_its_directory() {
    let home = Home::new();
    home.sh(
        "mkdir -p team/images other/usr/bin; touch team/images/a.tar b.tar
             ln -s ../other team/link",
    );
    let parse = |value: &str| Source::parse_confined(value, &home.path("team"));
    let inside = Source::Path(home.path("team/images/a.tar"));
    assert_eq!(parse("images/a.tar").unwrap(), inside);
    assert!(matches!(parse("python:3.13"), Ok(Source::Registry(_))));
    assert!(matches!(parse(&digest("")), Ok(Source::Stored(_))));
    assert_fails(parse("host"), ErrorKind::Invalid, "`host`");
    assert_fails(parse("images/b.tar"), ErrorKind::NotFound, "b.tar");
    for value in ["../b.tar", "../missing.tar", "/", ".", "link", "./link/usr"] {
        assert_fails(parse(value), ErrorKind::Invalid, "a path below");
    }
}
