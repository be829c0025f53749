//! Each kind of path, and what happens when one changes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use cohab_images::{ErrorKind, Source};
use serde_json::json;

use crate::fixtures::{ARCHITECTURE, OciLayout, Tar, TestImage, assert_fails, hex, read};
use crate::home::Home;

#[tokio::test]
async fn every_way_to_save_an_image_gives_the_same_image() {
    let source = TestImage::versioned("1");
    let saved = Home::new();
    source.write_layout(&saved, "layout");
    saved.write("old.tar", source.docker_archive());
    // Docker 25 and later save an OCI layout with their own index added.
    let blob = |content: &[u8]| format!("blobs/sha256/{}", hex(content));
    let layers: Vec<_> = source.layers.iter().map(|layer| blob(layer)).collect();
    let index = json!([{ "Config": blob(source.config.to_string().as_bytes()), "Layers": layers }]);
    saved.write("manifest.json", index.to_string());
    saved.sh("tar cf new.tar manifest.json -C layout .
              for to in oci-archive:oci.tar docker-archive:docker.tar dir:plain; do
                  skopeo --insecure-policy --tmpdir . copy -q oci:layout $to
              done
              gzip -k old.tar; zstd -q new.tar; xz -k oci.tar; bzip2 -k docker.tar
              mkdir unpacked; tar xf old.tar -C unpacked");
    let values = "layout old.tar new.tar oci.tar docker.tar ./plain ./unpacked \
                  old.tar.gz new.tar.zst oci.tar.xz docker.tar.bz2";
    for value in values.split(' ') {
        let home = Home::new();
        let image = home.store.resolve(&saved.source(value)).await.unwrap();
        assert_eq!(home.paths(&image), "bin bin/sh etc version", "{value}");
        // skopeo rewrites the configuration when it converts to Docker's format.
        if !value.starts_with("docker") {
            assert_eq!(image.digest().to_string(), source.digest(), "{value}");
        }
    }
}

#[tokio::test]
async fn a_layout_gives_this_platform_but_never_one_of_several_tags() {
    let home = Home::new();
    let layout = OciLayout {
        home: &home,
        directory: "layout",
    };
    layout.finish([layout.platforms(&["s390x", ARCHITECTURE])]);
    assert_eq!(
        read(&home.resolve("layout").await.unwrap(), "version"),
        ARCHITECTURE
    );

    layout.finish(["one", "two"].map(|tag| {
        let mut entry = layout.image(&TestImage::versioned(tag));
        entry["annotations"] = json!({ "org.opencontainers.image.ref.name": tag });
        entry
    }));
    assert_fails(home.resolve("layout").await, ErrorKind::Invalid, "one, two");
}

#[tokio::test]
async fn a_root_filesystem_is_the_same_as_a_directory_and_as_an_archive() {
    let home = Home::new();
    home.sh("mkdir -p rootfs/usr/bin; cd rootfs; echo hi > usr/bin/a; chmod 4711 usr/bin/a
             ln usr/bin/a b; ln -s usr/bin bin; ln -s /nowhere//x/ odd; mkfifo pipe; mkdir -m 1777 tmp
             touch \"$(printf 'caf\\351')\" $(seq -s '' 100); truncate -s 1M sparse; echo >> sparse
             tar czSf ../rootfs.tgz .");
    let script =
        "find . -mindepth 1 -printf '%p %M %Ts %l\\n' | sort; stat -c %h b; cksum b sparse";
    let expected = home.sh(&format!("cd rootfs; {script}"));
    for value in ["rootfs", "rootfs.tgz"] {
        let image = home.resolve(value).await.unwrap();
        assert_eq!(home.in_overlay(&image, script), expected, "{value}");
    }
    let directory = home.resolve("rootfs").await.unwrap();
    assert_eq!(directory.attributes().unwrap(), []);
    let elsewhere = Home::new();
    let again = elsewhere
        .store
        .resolve(&home.source("rootfs"))
        .await
        .unwrap();
    assert_eq!(again.digest(), directory.digest());
}

#[tokio::test]
async fn an_unchanged_path_is_not_read_again() {
    let home = Home::new();
    home.write("rootfs/etc/version", "1");
    home.write("image.tar", Tar::new().file("etc/version", "1").bytes());
    let imports = Arc::new(AtomicUsize::new(0));
    for _ in 0..3 {
        let imports = imports.clone();
        let store = home.reopened().with_progress(move |progress| {
            imports.fetch_add(progress.ended.into(), Ordering::Relaxed);
        });
        for value in ["./rootfs", "image.tar"] {
            store.resolve(&home.source(value)).await.unwrap();
        }
    }
    assert_eq!(imports.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_changed_archive_is_a_new_image_and_the_digest_still_gives_the_old() {
    let home = Home::new();
    home.write("a.tar", TestImage::versioned("1").docker_archive());
    let old = *home.resolve("a.tar").await.unwrap().digest();
    home.write("b.tar", TestImage::versioned("2").docker_archive());
    home.sh("touch -r a.tar b.tar; cp -p b.tar a.tar");
    assert_eq!(read(&home.resolve("a.tar").await.unwrap(), "version"), "2");
    home.sh("rm a.tar");
    let resumed = home.reopened().resolve(&Source::Stored(old)).await.unwrap();
    assert_eq!(read(&resumed, "version"), "1");
}

#[tokio::test]
async fn a_directory_is_walked_once_for_each_handle() {
    let home = Home::new();
    let source = home.source("./rootfs");
    let version = |image: cohab_images::Result<_>| read(&image.unwrap(), "etc/version");
    home.write("rootfs/etc/version", "1");
    let first = home.store.resolve(&source).await;

    home.write("rootfs/etc/version", "22");
    assert_eq!(version(home.store.resolve(&source).await), "1");
    assert_eq!(version(home.reopened().resolve(&source).await), "22");
    home.write("rootfs/etc/version", "333");
    assert_eq!(version(home.store.pull(&source).await), "333");
    home.sh("echo -n 4444 > rootfs/etc/version; touch -d @5 rootfs");
    assert_eq!(version(home.store.resolve(&source).await), "4444");
    assert_eq!(version(first), "1");
}

#[tokio::test]
async fn a_directory_that_holds_the_store_is_imported_without_it() {
    let home = Home::new();
    home.write("file", "");
    assert_eq!(home.paths(&home.resolve(".").await.unwrap()), "file");
}

#[tokio::test]
async fn a_file_that_cannot_be_read_fails_the_import() {
    let home = Home::new();
    home.sh("mkdir rootfs; echo secret > rootfs/shadow; touch rootfs/z; chmod 0 rootfs/shadow");
    let result = home.resolve("./rootfs").await;
    if rustix::process::geteuid().is_root() {
        assert_eq!(read(&result.unwrap(), "shadow"), "secret\n");
    } else {
        assert_fails(result, ErrorKind::Denied, "rootfs/shadow");
    }
}

#[tokio::test]
async fn a_store_of_the_first_format_opens_whole() {
    let home = Home::new();
    home.write(
        "sample.tar",
        include_bytes!("../../released/samples/store-1.tar"),
    );
    home.sh("tar xpf sample.tar --xattrs --xattrs-include='user.*' --no-same-owner");
    let mut items = home.store.list().await.unwrap();
    items.sort_by_key(|item| item.component);
    let [stored, component] = &items[..] else {
        panic!("{items:?}")
    };
    assert!(stored.names[0].ends_with("/sample:1") && component.names[0].ends_with("/tool:1"));
    assert_eq!((stored.bytes, component.bytes), (5, 8));
    // By its digest, since a name that is not found would be pulled.
    let image = home.resolve(&stored.digest.to_string()).await.unwrap();
    assert_eq!(
        home.paths(&image),
        "etc home home/notes opt opt/new tmp tmp/file"
    );
    assert_eq!(
        (image.user(), image.working_dir()),
        (Some("app"), Some("/home"))
    );
    let owners = image.attributes().unwrap().iter();
    let owners: Vec<_> = owners
        .map(|it| (it.path.to_str().unwrap(), it.uid))
        .collect();
    assert_eq!(owners, [("home", 1000), ("home/notes", 1000)]);
    drop(image);
    // The size comes from the layers' listings.
    assert_eq!(home.store.prune_all().await.unwrap().bytes, 13);
    assert_eq!(home.count("names"), 0);
}

#[tokio::test]
async fn a_directory_that_is_not_a_store_of_this_format_is_left_alone() {
    let home = Home::new();
    home.write("store/tmp/precious", "");
    assert_fails(
        home.store.prune_all().await,
        ErrorKind::Store,
        "holds other files",
    );
    home.write("store/format", "cohab image store 2\n");
    assert_fails(
        home.store.prune_all().await,
        ErrorKind::Store,
        "its format is",
    );
    assert!(home.path("store/tmp/precious").exists());
    if rustix::process::geteuid().is_root() {
        home.sh("rm -r store/*; chown 1 store");
        assert_fails(home.store.list().await, ErrorKind::Store, "another user");
    }
}
