//! Damaged and hostile archives.

use cohab_images::ErrorKind::{Damaged, Invalid, Limit};
use serde_json::json;
use tar::EntryType;

use crate::fixtures::{Tar, TestImage, assert_fails, hex, noise};
use crate::home::Home;

#[tokio::test]
async fn nothing_is_written_outside_the_store() {
    let home = Home::new();
    home.write("outside/file", "untouched");
    let outside = home.path("outside").display().to_string();
    let state = "stat -c '%n %a %h %s %Y' outside outside/*";
    let before = home.sh(state);
    let link = || Tar::new().symlink("link", &outside);
    for (layer, reason) in [
        (Tar::new().files("../../../../outside/new"), "holds `..`"),
        (link().files("link/new"), "is a symbolic link"),
        (link().files("link/sub/new"), "is a symbolic link"),
        (link().files("link/.wh.new"), "is a symbolic link"),
        (link().files("link/.wh..wh..opq"), "is a symbolic link"),
        (
            link().hard_link("copy", "link").files("copy/new"),
            "is a symbolic link",
        ),
        (
            Tar::new().files("d/a").symlink("d", &outside).files("d/a"),
            "is a symbolic link",
        ),
        (
            link().hard_link("stolen", "link/file"),
            "not an earlier file",
        ),
        (
            Tar::new().hard_link("stolen", &format!("{outside}/file")),
            "not an earlier file",
        ),
        (
            Tar::new().hard_link("stolen", "../../../../outside/file"),
            "holds `..`",
        ),
        (
            Tar::new().symlink(".", &outside),
            "the root is no directory",
        ),
        (Tar::new().files("d/.wh..."), "whiteout of no file"),
    ] {
        let archive = TestImage::new([layer]).docker_archive();
        assert_fails(home.import(archive).await, Damaged, reason);
        assert_eq!((home.count("layers"), home.count("tmp")), (0, 0));
    }
    // These replace the link, or end up inside the layer.
    for layer in [
        link().dir("link", 0o777).files("link/file"),
        Tar::new()
            .symlink("link", &format!("{outside}/file"))
            .files("link"),
        Tar::new()
            .files("d/.wh.new d/sub/.wh..wh..opq")
            .symlink("d", &outside),
        Tar::new().dir("d/file", 0o777).symlink("d", &outside),
        Tar::new().files(&format!("{outside}/file")),
    ] {
        home.import(layer.bytes()).await.unwrap();
    }
    home.store.prune_all().await.unwrap();
    assert_eq!(home.sh(state), before);
}

#[tokio::test]
async fn input_past_a_limit_is_refused() {
    let home = Home::new();
    let mut huge = tar::Header::new_gnu();
    huge.set_path("huge").unwrap();
    huge.set_size(65 << 30);
    huge.set_cksum();
    let mut claims_much = TestImage::new([Tar::new()]);
    claims_much.layers[0] = huge.as_bytes().to_vec();
    let mut wordy = TestImage::new([]);
    wordy.config["comment"] = "x".repeat(8 << 20).into();
    let one = |layer| TestImage::new([layer]);
    for (image, reason) in [
        (claims_much, "64 GiB"),
        (wordy, "8 MiB"),
        (one(Tar::new().files(&"a".repeat(256))), "255 bytes"),
        (one(Tar::new().files(&["a"; 257].join("/"))), "256 levels"),
        (
            one(Tar::new().pax("comment", vec![b'x'; 2 << 20]).files("a")),
            "1 MiB",
        ),
        (TestImage::new((0..257).map(|_| Tar::new())), "257 layers"),
    ] {
        assert_fails(home.import(image.docker_archive()).await, Limit, reason);
    }
    let deepest = Tar::new().files(&["a"; 256].join("/"));
    home.import(deepest.bytes()).await.unwrap();
}

#[tokio::test]
async fn what_cohab_cannot_use_is_refused_by_name() {
    let home = Home::new();
    let mut foreign = TestImage::versioned("1");
    foreign.config["architecture"] = "mips".into();
    assert_fails(
        home.import(foreign.docker_archive()).await,
        Invalid,
        "linux/mips",
    );

    let odd = Tar::new().entry(EntryType::new(b'M'), "part", 0o644, b"");
    assert_fails(home.import(odd.bytes()).await, Invalid, "type 'M'");

    let entry = |name| json!({ "Config": name, "RepoTags": [name], "Layers": [] });
    let two = Tar::new().file(
        "manifest.json",
        json!([entry("a:1"), entry("b:2")]).to_string(),
    );
    assert_fails(home.import(two.bytes()).await, Invalid, "a:1, b:2");

    home.sh("mkdir project; touch project/Dockerfile; mkfifo pipe.tar");
    assert_fails(home.resolve("./project").await, Invalid, "Dockerfile");
    assert_fails(home.resolve("pipe.tar").await, Invalid, "neither");
}

#[tokio::test]
async fn content_must_match_its_digests() {
    let home = Home::new();
    let mut swapped = TestImage::versioned("1");
    swapped.layers[1] = Tar::new().files("other").bytes();
    let reason = "layer 2: the content does not match its digest";
    assert_fails(home.import(swapped.docker_archive()).await, Damaged, reason);
    swapped.layers.pop();
    assert_fails(
        home.import(swapped.docker_archive()).await,
        Damaged,
        "its manifest 1",
    );

    let image = TestImage::versioned("2");
    image.write_layout(&home, "layout");
    let blob = |content: &[u8]| format!("layout/blobs/sha256/{}", hex(content));
    let (layer, config) = (
        blob(&image.layers[1]),
        blob(image.config.to_string().as_bytes()),
    );
    home.sh(&format!("mv {layer} elsewhere"));
    assert_fails(home.resolve("layout").await, Damaged, "is missing");
    home.sh(&format!("ln -s ../../../elsewhere {layer}"));
    assert_fails(
        home.resolve("layout").await,
        Damaged,
        "within the directory",
    );
    home.sh(&format!("echo >> {config}"));
    assert_fails(
        home.resolve("layout").await,
        Damaged,
        "the configuration does not match",
    );
    assert_eq!(home.count("images"), 0);
}

#[tokio::test]
async fn an_archive_that_is_cut_short_or_is_no_archive_is_refused() {
    let home = Home::new();
    let whole = Tar::new().file("a", noise(1024)).file("b", "x").bytes();
    for length in [0, 100, 512, 1000, 1536, 2048, 2560] {
        assert_fails(home.import(&whole[..length]).await, Damaged, "archive");
    }
    home.write("whole.tar", whole);
    for compressor in ["gzip", "zstd", "xz", "bzip2"] {
        home.sh(&format!("{compressor} < whole.tar | head -c -6 > cut.tar"));
        assert_fails(home.resolve("cut.tar").await, Damaged, "damaged");
    }
    let error = home.import("\x1b[2J".repeat(1000)).await.unwrap_err();
    let message = error.to_string();
    assert!(
        message.contains("not a tar archive") && !message.contains('\x1b'),
        "{message}"
    );
    assert_eq!(home.count("images"), 0);
}

#[tokio::test]
async fn random_damage_gives_an_error_or_the_same_image() {
    let source = TestImage::versioned("1");
    let whole = source.docker_archive();
    let used: Vec<_> = (0..whole.len()).filter(|at| whole[*at] != 0).collect();
    let mut random = fastrand::Rng::with_seed(13);
    let home = Home::new();
    for _ in 0..200 {
        let mut archive = whole.clone();
        archive[*random.choice(&used).unwrap()] ^= random.u8(1..);
        match home.import(archive).await {
            Ok(image) => assert_eq!(image.digest().to_string(), source.digest()),
            Err(error) => assert!(matches!(error.kind(), Damaged | Invalid), "{error}"),
        }
        home.store.prune_all().await.unwrap();
    }
}
