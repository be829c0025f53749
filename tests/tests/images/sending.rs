//! `cohab image save` and `push`, checked by skopeo and a real registry.

use serde_json::{Value, json};
use tar::EntryType;

use crate::fixtures::{Tar, TestImage, noise};
use crate::home::{Home, refused, succeed};
use crate::servers::{BASE64_LOGIN, Registry};
use crate::snapshots::{host, snapshot};

/// The name `task` for a snapshot over layers that are hard to give back. Returns its digest.
async fn prepare(home: &Home) -> String {
    let twice = || Tar::new().file("noise", noise(5 << 20));
    let odd = Tar::new().dir("shut", 0o000).file("shut/f", "inside");
    let odd = odd
        .owner(7)
        .entry(EntryType::Regular, "secret", 0o000, b"unreadable");
    let odd = odd
        .pax("SCHILY.xattr.user.a", "b")
        .file("a", "x")
        .hard_link("b", "a");
    let image = TestImage::new([twice(), odd.files(".wh.noise"), twice()]);
    home.write("base.tar", image.docker_archive());
    let builder = host(home)
        .sandbox()
        .image(home.path("base.tar").to_str().unwrap());
    let sandbox = builder.create().await.unwrap();
    sandbox.view().write("/new", "new").await.unwrap();
    sandbox.view().remove("/a").await.unwrap();
    let digest = sandbox.snapshot("task").await.unwrap();
    sandbox.close().await.unwrap();
    digest
}

#[tokio::test]
async fn skopeo_accepts_a_saved_snapshot_and_it_keeps_its_digest() {
    let (home, other) = (Home::new(), Home::new());
    let digest = prepare(&home).await;
    assert_eq!(
        succeed(&mut home.cohab(&["save", "task", "-o", "task.tar"])),
        digest
    );
    let manifest = home.sh("skopeo inspect --raw oci-archive:task.tar");
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(manifest["config"]["digest"], digest);
    // Copying checks each blob against its digest.
    home.sh(
        "skopeo --insecure-policy copy -q oci-archive:task.tar oci:layout:copy
         skopeo --insecure-policy copy -q docker-archive:task.tar dir:directory",
    );
    for path in ["task.tar", "layout", "directory"] {
        let image = other
            .store
            .pull(&home.source(&format!("./{path}")))
            .await
            .unwrap();
        assert_eq!(image.digest().to_string(), digest);
        assert_eq!(other.paths(&image), "b new noise secret shut shut/f");
    }
}

#[tokio::test]
async fn a_saved_snapshot_still_has_no_native_programs() {
    let (home, other) = (Home::new(), Home::new());
    let digest = snapshot(&host(&home), None, "text").await.unwrap();
    home.json(&["save", &digest, "-o", "a.tar"]);
    let image = other.store.pull(&home.source("a.tar")).await.unwrap();
    assert!(!image.native());
}

#[tokio::test]
async fn a_pushed_snapshot_is_pulled_with_its_digest_and_each_blob_is_sent_once() {
    let (home, other, registry) = (Home::new(), Home::new(), Registry::with_password());
    let (digest, to) = (
        prepare(&home).await,
        format!("{}/team/task:1", registry.host),
    );
    refused(
        &mut home.cohab(&["push", "task", &to]),
        &["refused access", "docker login"],
    );
    let login = json!({ "auths": { &registry.host: { "auth": BASE64_LOGIN } } }).to_string();
    home.write(".docker/config.json", &login);
    other.write(".docker/config.json", &login);
    let sent = succeed(&mut home.cohab(&["push", "task", &to]));
    assert_eq!(home.json(&["push", "task", &to])["reference"], sent);
    let uploads = registry.home.sh("grep -c '\"PUT /v2/team/task/blobs/' log");
    assert_eq!(uploads, "4");
    for reference in [&to, &sent] {
        assert_eq!(other.json(&["pull", reference])["digest"], digest);
    }
    other.sh(&format!(
        "skopeo --insecure-policy copy -q --src-tls-verify=false docker://{to} oci:layout"
    ));
    assert_eq!(succeed(&mut other.cohab(&["push", &to])), sent);
}

#[tokio::test]
async fn what_cannot_be_saved_or_pushed_is_refused_and_leaves_no_file() {
    let home = Home::new();
    snapshot(&host(&home), Some("task"), "text").await.unwrap();
    let twice = TestImage::new([Tar::new().file("f", "first").file("f", "second")]);
    home.write("twice.tar", twice.docker_archive());
    home.write("out/old.tar", "old");
    let by_digest = format!("localhost:1/a@sha256:{}", "0".repeat(64));
    for (args, cause) in [
        (
            &["save", "localhost:1/absent", "-o", "out/old.tar"][..],
            "not in the store",
        ),
        (&["save", "host", "-o", "out/old.tar"], "this machine"),
        (
            &["save", "twice.tar", "-o", "out/old.tar"],
            "layer 1: its archive held a path twice",
        ),
        (&["save", "task", "-o", "out"], "not a regular file"),
        (&["save", "task", "-o", "-"], "stdout"),
        (&["save", "task", "-o", "out/absent/a.tar"], "cannot write"),
        (&["push", "task"], "say where"),
        (&["push", "task", &by_digest], "give a tag"),
    ] {
        refused(&mut home.cohab(args), &[cause]);
    }
    home.sh("printf T | dd of=$(find store/layers -name text) conv=notrunc 2>&1");
    refused(
        &mut home.cohab(&["save", "task", "-o", "out/old.tar"]),
        &["does not match"],
    );
    assert_eq!(home.sh("ls -A out; cat out/old.tar"), "old.tar\nold");
}
