//! What unpacked layers look like once the kernel has stacked them.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use cohab_images::{Image, Kind};
use serde_json::json;
use tar::EntryType;

use crate::fixtures::{MTIME, Tar, TestImage};
use crate::home::Home;

async fn stack(home: &Home, layers: impl IntoIterator<Item = Tar>) -> Image {
    let archive = TestImage::new(layers).docker_archive();
    home.import(archive).await.unwrap()
}

#[tokio::test]
async fn whiteouts_hide_only_what_is_below_their_layer() {
    for (upper, expected) in [
        (".wh.a", "d d/x d/y"),
        (".wh.d", "a"),
        ("d/.wh.x d/.wh.never", "a d d/y"),
        ("d/new d/.wh..wh..opq d/.wh.x", "a d d/new"),
        (".wh.d d/new", "a d d/new"),
        ("d/new .wh.d", "a d d/new"),
        ("a .wh.a", "a d d/x d/y"),
        ("d a/now", "a a/now d"),
        (".wh..wh..opq new", "new"),
        (".wh..wh.plnk/1 .wh..wh.aufs", "a d d/x d/y"),
    ] {
        let home = Home::new();
        let layers = [Tar::new().files("a d/x d/y"), Tar::new().files(upper)];
        assert_eq!(home.paths(&stack(&home, layers).await), expected, "{upper}");
    }
}

#[tokio::test]
async fn links_modes_and_times_are_kept() {
    let home = Home::new();
    let layer = Tar::new()
        .dir("./closed/", 0o500)
        .entry(EntryType::Regular, "./closed/shadow", 0, b"secret")
        .hard_link("/again", "closed/shadow")
        .symlink("link", "/etc/passwd")
        .entry(EntryType::Fifo, "pipe", 0o640, b"")
        .pax("mtime", "5.25")
        .file("precise", "");
    let image = stack(&home, [layer]).await;
    let script = "stat -c '%n %A %Y' closed again link pipe; stat -c %.2Y precise
                  stat -c %h again; readlink link; cat closed/shadow";
    let expected = format!(
        "closed dr-x------ {MTIME}\nagain ---------- {MTIME}\nlink lrwxrwxrwx {MTIME}\n\
         pipe prw-r----- {MTIME}\n5.25\n2\n/etc/passwd\nsecret"
    );
    assert_eq!(home.in_overlay(&image, script), expected);
    drop(image);
    home.store.prune_all().await.unwrap();
    assert_eq!((home.count("layers"), home.count("tmp")), (0, 0));
}

#[tokio::test]
async fn set_id_files_are_kept_where_no_other_user_can_reach_them() {
    let home = Home::new();
    home.sh("mkdir -m 777 store");
    let layer = Tar::new()
        .owner(7)
        .entry(EntryType::Regular, "su", 0o6755, b"");
    let image = stack(&home, [layer]).await;
    let file = image.layers()[0].join("su").metadata().unwrap();
    let user = rustix::process::geteuid().as_raw();
    assert_eq!(file.mode() & 0o7777, 0o6755);
    assert_eq!(file.uid(), if user == 0 { 7 } else { user });
    assert_eq!(home.sh("stat -c %a store"), "700");
}

#[tokio::test]
async fn a_directory_that_a_layer_only_implies_keeps_its_mode() {
    let home = Home::new();
    let base = Tar::new().dir("var", 0o711).dir("var/tmp", 0o1777);
    let image = stack(&home, [base, Tar::new().files("var/tmp/file")]).await;
    assert_eq!(
        home.in_overlay(&image, "stat -c %a var var/tmp"),
        "711\n1777"
    );
    assert_eq!(home.paths(&image), "var var/tmp var/tmp/file");
}

#[tokio::test]
async fn a_repeated_layer_and_no_layer_both_mount() {
    let home = Home::new();
    let again = || Tar::new().files("a");
    let image = stack(&home, [again(), Tar::new().files(".wh.a b"), again()]).await;
    assert_eq!(home.paths(&image), "a b");
    assert_eq!(home.paths(&stack(&home, []).await), "");
}

#[tokio::test]
async fn an_archive_cannot_give_orders_to_the_overlay() {
    let home = Home::new();
    let upper = Tar::new()
        .pax("SCHILY.xattr.user.overlay.opaque", "y")
        .dir("d", 0o755)
        .entry(EntryType::Char, "device", 0o666, b"");
    let image = stack(&home, [Tar::new().files("d/x"), upper]).await;
    assert_eq!(home.paths(&image), "d d/x");
    let listed = image.attributes().unwrap().iter();
    let listed: Vec<_> = listed
        .map(|it| (it.path.to_str().unwrap(), it.kind))
        .collect();
    assert_eq!(listed, [("device", Kind::Device)]);
}

#[tokio::test]
async fn attributes_list_the_merged_paths_that_are_not_plainly_roots() {
    let home = Home::new();
    let base = Tar::new()
        .pax("SCHILY.xattr.security.capability", [1, 2])
        .files("ping")
        .owner(1000)
        .dir("home", 0o750)
        .files("home/kept home/removed home/taken old/file")
        .hard_link("home/link", "ping");
    let upper = Tar::new().files("home/.wh.removed home/taken old");
    let image = stack(&home, [base, upper]).await;
    let attributes = image.attributes().unwrap();
    let line = |it: &cohab_images::Attributes| {
        format!("{} {}:{} {:o}", it.path.display(), it.uid, it.gid, it.mode)
    };
    assert_eq!(
        attributes.iter().map(line).collect::<Vec<_>>(),
        [
            "home 1000:1000 750",
            "home/kept 1000:1000 644",
            "home/link 0:0 644",
            "ping 0:0 644"
        ]
    );
    assert_eq!(
        attributes[3].xattrs,
        [("security.capability".to_owned(), vec![1, 2])]
    );
}

/// The kernel and the merged list must agree on which files are there.
#[tokio::test]
async fn random_stacks_merge_as_the_kernel_merges_them() {
    let mut random = fastrand::Rng::with_seed(13);
    for round in 0..25 {
        let home = Home::new();
        let mut layer = || {
            let mut layer = Tar::new().owner(5);
            for top in ["a", "b"] {
                let names = [
                    "X",
                    ".wh.X",
                    "X/f",
                    "X/g",
                    "X/f/deep",
                    "X/.wh.f",
                    "X/.wh..wh..opq",
                ];
                layer = layer.files(&random.choice(names).unwrap().replace('X', top));
            }
            layer
        };
        let image = stack(&home, [layer(), layer(), layer(), layer()]).await;
        let mounted = home.in_overlay(&image, "find . -type f -printf '%P\\n'");
        let listed = image.attributes().unwrap().iter();
        let listed: BTreeSet<_> = listed.map(|it| it.path.to_str().unwrap()).collect();
        assert_eq!(listed, mounted.lines().collect(), "round {round}");
    }
}

#[tokio::test]
async fn settings_come_from_the_configuration() {
    let home = Home::new();
    let mut source = TestImage::versioned("1");
    source.config["config"] = json!({ "Env": null, "User": "", "WorkingDir": "", "Labels": null });
    let plain = home.import(source.docker_archive()).await.unwrap();
    assert_eq!(
        (plain.user(), plain.working_dir(), plain.native()),
        (None, None, true)
    );
    assert!(matches!(plain.env(), [(name, path)] if name == "PATH" && path.ends_with(":/bin")));

    source.config["config"] = json!({
        "Env": ["PATH=/opt", "A=1", "A=b=c"],
        "User": "app:staff",
        "WorkingDir": "/app",
        "Labels": { "cohab.native": "false" },
    });
    let image = home.import(source.docker_archive()).await.unwrap();
    assert_eq!(
        image.env(),
        [("A".into(), "b=c".into()), ("PATH".into(), "/opt".into())]
    );
    assert_eq!(
        (image.user(), image.working_dir()),
        (Some("app:staff"), Some("/app"))
    );
    assert!(!image.native());
    assert_eq!(image.layers(), plain.layers());
}
