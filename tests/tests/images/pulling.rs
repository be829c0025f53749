//! Pulling from a real registry.

use std::sync::{Arc, Mutex};

use cohab_images::ErrorKind;
use serde_json::json;

use crate::fixtures::{ARCHITECTURE, OciLayout, TestImage, assert_fails, hex, noise, read};
use crate::home::{Home, refused, succeed};
use crate::servers::{Action, BASE64_LOGIN, PASSWORD, Registry, Relay, USER};

#[tokio::test]
async fn gzip_zstd_and_dockers_manifests_give_the_same_files() {
    for flags in ["", "--dest-compress-format zstd", "--format v2s2"] {
        let (registry, home) = (Registry::start(), Home::new());
        TestImage::versioned("1").write_layout(&registry.home, "layout");
        let image = home
            .resolve(&registry.push_layout("team/app:1", flags))
            .await;
        assert_eq!(
            home.paths(&image.unwrap()),
            "bin bin/sh etc version",
            "{flags}"
        );
    }
}

#[tokio::test]
async fn an_image_is_pulled_once_and_a_layer_is_stored_once() {
    let (registry, home) = (Registry::start(), Home::new());
    let relay = Relay::start(&registry.host, |_, _| Action::Pass);
    let name = format!("{}/app", relay.host);
    let source = TestImage::versioned("1");
    registry.push(&source, "app");
    let pinned = registry
        .home
        .sh("cat data/docker/registry/v2/repositories/app/*/tags/*/current/link");
    let first = home.resolve(&name).await.unwrap();
    assert_eq!(first.digest().to_string(), source.digest());

    registry.push(&TestImage::versioned("2"), "app");
    let requests = relay.count("");
    let stored = home.reopened().resolve(&home.source(&name)).await.unwrap();
    assert_eq!(
        (stored.digest(), relay.count("")),
        (first.digest(), requests)
    );

    let second = home.store.pull(&home.source(&name)).await.unwrap();
    assert_eq!(read(&second, "version"), "2");
    assert_eq!(second.layers()[0], first.layers()[0]);
    // Two configurations and three layers.
    assert_eq!((relay.count("/blobs/"), home.count("layers")), (5, 3));
    let old = home.resolve(&format!("{name}@{pinned}")).await.unwrap();
    assert_eq!(old.digest(), first.digest());
}

#[tokio::test]
async fn an_index_gives_the_plainest_image_for_this_machine() {
    let (registry, home) = (Registry::start(), Home::new());
    let layout = OciLayout {
        home: &registry.home,
        directory: "layout",
    };
    let newer = format!("{ARCHITECTURE}/v9");
    layout.finish([layout.platforms(&["unknown", "s390x", &newer, ARCHITECTURE])]);
    let image = home
        .resolve(&registry.push_layout("many", ""))
        .await
        .unwrap();
    assert_eq!(read(&image, "version"), ARCHITECTURE);

    layout.finish([layout.platforms(&["s390x"])]);
    let result = home.resolve(&registry.push_layout("other", "")).await;
    assert_fails(result, ErrorKind::NotFound, "linux/s390x");
    let result = home.resolve(&format!("{}/many:typo", registry.host)).await;
    assert_fails(result, ErrorKind::NotFound, "many:typo");
}

#[tokio::test]
async fn a_corrupt_blob_is_refused() {
    let (registry, home) = (Registry::start(), Home::new());
    let name = registry.push(&TestImage::large(), "app");
    registry.corrupt_blobs(1 << 20);
    assert_fails(home.resolve(&name).await, ErrorKind::Damaged, "layer 1");
    assert_eq!((home.count("layers"), home.count("tmp")), (0, 0));
}

#[tokio::test]
async fn failures_are_retried_and_a_broken_download_goes_on() {
    let registry = Registry::start();
    registry.push(&TestImage::large(), "app");
    let relay = Relay::start(&registry.host, |head, seen| match seen {
        _ if head.starts_with("GET /v2/ ") => Action::Pass,
        0 if head.contains("/manifests/") => Action::Answer(429, ""),
        0 => Action::Answer(503, ""),
        1 | 2 => Action::Cut(300_000),
        _ => Action::IgnoreRange,
    });
    let reports = Arc::new(Mutex::new(Vec::new()));
    let (home, log) = (Home::new(), reports.clone());
    let store = home
        .reopened()
        .with_progress(move |it| log.lock().unwrap().push(it));
    let image = store
        .resolve(&home.source(&format!("{}/app", relay.host)))
        .await;
    assert_eq!(
        hex(std::fs::read(image.unwrap().layers()[0].join("noise")).unwrap()),
        hex(noise(1 << 20))
    );
    assert_eq!(relay.count("range: bytes="), 2);

    let reports = reports.lock().unwrap();
    let (last, earlier) = reports.split_last().unwrap();
    assert!(
        last.ended && last.done == last.total && last.total > 1 << 20,
        "{last:?}"
    );
    assert!(earlier.iter().all(|it| !it.ended) && reports.is_sorted_by_key(|it| it.done));
}

#[tokio::test]
async fn a_registry_that_keeps_failing_is_given_up() {
    let relay = Relay::start("", |_, _| Action::Answer(500, ""));
    let result = Home::new().resolve(&format!("{}/app", relay.host)).await;
    assert_fails(result, ErrorKind::Unavailable, "status 500");
    assert_eq!(relay.count("/manifests/"), 5);
}

#[test]
fn credentials_come_from_dockers_file_and_its_helpers() {
    let (registry, home) = (Registry::with_password(), Home::new());
    let source = TestImage::versioned("1");
    let (name, host) = (registry.push(&source, "private"), &registry.host);
    let pull = || {
        let mut command = home.cohab(&["pull", &name]);
        command.env("PATH", home.path("bin"));
        command
    };
    let configure =
        |config: serde_json::Value| home.write(".docker/config.json", config.to_string());
    refused(
        &mut pull(),
        &["refused access", &format!("docker login {host}")],
    );

    configure(json!({ "auths": { host: { "username": USER, "password": "hunter2" } } }));
    assert!(!refused(&mut pull(), &["logged in as \"ali\""]).contains("hunter2"));

    configure(json!({ "auths": { host: { "auth": BASE64_LOGIN } } }));
    assert_eq!(succeed(&mut pull()), source.digest());

    configure(json!({ "credHelpers": { host: "test" } }));
    refused(&mut pull(), &["credential helper"]);
    let login = json!({ "Username": USER, "Secret": PASSWORD });
    home.write(
        "helper",
        format!("#!/bin/sh\nread host; [ $host = {host} ] && echo '{login}'"),
    );
    home.sh("install -D helper bin/docker-credential-test");
    assert_eq!(succeed(&mut pull()), source.digest());
}

#[test]
fn a_token_is_fetched_where_the_registry_asks_for_one() {
    let tokens = Relay::start("", |head, _| match head.contains(BASE64_LOGIN) {
        true => Action::Answer(200, r#"{"token": "granted"}"#),
        false => Action::Answer(401, ""),
    });
    // This mode of the registry sends a bearer challenge, and then accepts any token.
    let registry = Registry::start_with(|_, config| {
        let realm = format!("http://{}/token", tokens.host);
        config["auth"] = json!({ "silly": { "realm": realm, "service": "test" } });
    });
    let source = TestImage::versioned("1");
    registry.push(&source, "app");
    let (relay, home) = (
        Relay::start(&registry.host, |_, _| Action::Pass),
        Home::new(),
    );
    let mut pull = home.cohab(&["pull", &format!("{}/app", relay.host)]);
    refused(&mut pull, &["no token was granted"]);
    let config = json!({ "auths": { &relay.host: { "auth": BASE64_LOGIN } } });
    home.write("elsewhere/config.json", config.to_string());
    assert_eq!(
        succeed(pull.env("DOCKER_CONFIG", "elsewhere")),
        source.digest()
    );
    assert_eq!(
        (relay.count("Bearer granted"), relay.count(BASE64_LOGIN)),
        (4, 0)
    );
}

#[test]
fn a_mirror_is_asked_first_and_never_gets_the_registrys_password() {
    let (registry, mirrored, home) = (Registry::with_password(), Registry::start(), Home::new());
    let mirror = Relay::start(&mirrored.host, |_, _| Action::Pass);
    let config = json!({ "auths": { &registry.host: { "auth": BASE64_LOGIN } } });
    home.write(".docker/config.json", config.to_string());
    let (original, copy) = (
        TestImage::versioned("original"),
        TestImage::versioned("copy"),
    );
    let mut pull = home.cohab(&["pull", &registry.push(&original, "app")]);
    pull.env(
        "COHAB_MIRRORS",
        format!("{}={}/cache", registry.host, mirror.host),
    );
    assert_eq!(succeed(&mut pull), original.digest());
    mirrored.push(&copy, "cache/app");
    assert_eq!(succeed(&mut pull), copy.digest());
    assert_eq!(
        (mirror.count("/manifests/"), mirror.count(BASE64_LOGIN)),
        (2, 0)
    );
}

#[test]
fn a_certificate_is_verified() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let mirror = Registry::start_with(|home, config| {
        home.write("cert.pem", identity.cert.pem());
        home.write("key.pem", identity.signing_key.serialize_pem());
        let (certificate, key) = (home.path("cert.pem"), home.path("key.pem"));
        config["http"]["tls"] = json!({ "certificate": certificate, "key": key });
    });
    let (source, home) = (TestImage::versioned("1"), Home::new());
    mirror.push(&source, "app");
    // A loopback address is reached by TLS only as a mirror.
    let empty = Relay::start("", |_, _| Action::Answer(404, ""));
    let mut pull = home.cohab(&["pull", &format!("{}/app", empty.host)]);
    pull.env(
        "COHAB_MIRRORS",
        format!("{}=https://{}", empty.host, mirror.host),
    );
    refused(&mut pull, &["a mirror failed too", "certificate"]);
    pull.env("SSL_CERT_FILE", mirror.home.path("cert.pem"));
    assert_eq!(succeed(&mut pull), source.digest());
}

#[test]
fn a_loopback_registry_is_not_reached_through_a_proxy() {
    let (registry, home) = (Registry::start(), Home::new());
    let proxy = Relay::start("", |_, _| Action::Answer(403, ""));
    let mut pull = home.cohab(&["pull", &registry.push(&TestImage::versioned("1"), "app")]);
    succeed(pull.env("HTTP_PROXY", format!("http://{}", proxy.host)));
    assert_eq!(proxy.count(""), 0);
}

#[test]
fn a_program_can_be_named_by_its_place_in_a_registry() {
    let (registry, home) = (Registry::start(), Home::new());
    let layout = OciLayout {
        home: &registry.home,
        directory: "layout",
    };
    let wasm = std::fs::read(cohab_tests::guest("probe_process")).unwrap();
    let config = json!({ "architecture": "wasm", "os": "wasip2" }).to_string();
    let config = layout.blob("application/vnd.wasm.config.v0+json", config);
    layout.finish([layout.manifest(config, vec![layout.blob("application/wasm", &wasm)])]);
    let name = format!(
        "oci://{}",
        registry.push_layout("probe:1", "--preserve-digests")
    );
    let mut command = home.command(cohab_tests::cohab_binary());
    let output = succeed(command.args(["exec", &name, "echo pulled"]));
    assert_eq!(output.trim(), "pulled");
}

#[tokio::test]
async fn a_component_is_pulled_to_a_file() {
    let (registry, home) = (Registry::start(), Home::new());
    let layout = OciLayout {
        home: &registry.home,
        directory: "layout",
    };
    let wasm = [&b"\0asm"[..], &noise(10_000)].concat();
    let config = json!({ "architecture": "wasm", "os": "wasip2" }).to_string();
    let config = layout.blob("application/vnd.wasm.config.v0+json", config);
    layout.finish([layout.manifest(config, vec![layout.blob("application/wasm", &wasm)])]);
    let reference = registry.push_layout("judge:1", "--preserve-digests");
    let name = format!("oci://{reference}");
    let path = home.store.component(&name).await.unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), wasm);

    assert_fails(
        home.resolve(&reference).await,
        ErrorKind::Invalid,
        "not a container image",
    );
    let image = format!("oci://{}", registry.push(&TestImage::versioned("1"), "app"));
    assert_fails(
        home.store.component(&image).await,
        ErrorKind::Invalid,
        "not a component",
    );
    registry.corrupt_blobs(wasm.len());
    let result = Home::new().store.component(&name).await;
    assert_fails(result, ErrorKind::Damaged, "does not match its digest");

    drop(registry);
    assert_eq!(home.reopened().component(&name).await.unwrap(), path);
    assert_eq!(home.json(&["ls"])[0]["kind"], "component");
    assert_eq!(home.json(&["rm", &name])["bytes"], wasm.len());
    assert!(!path.exists());
}
