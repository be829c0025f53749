//! The log says what happened to files, where, and in what order.

use std::collections::HashSet;
use std::time::Duration;

use cohab::Events;
use cohab_tests::host;

use crate::support::{Scene, tree};

fn file_events(events: &mut Events) -> Vec<String> {
    let describe = |event: cohab::Event| {
        let fields = ["path", "from", "to", "type", "bytes"].map(|name| event.field(name));
        let fields = fields.iter().filter(|value| !value.is_null());
        let fields: String = fields
            .map(|value| format!(" {value}").replace('"', ""))
            .collect();
        format!(
            "{} {}{fields}",
            event.guest().unwrap_or("owner"),
            event.kind()
        )
    };
    let events = std::iter::from_fn(|| events.try_next());
    events
        .filter(|e| e.kind().starts_with("file."))
        .map(describe)
        .collect()
}

#[tokio::test]
async fn each_change_is_one_event_under_its_guests_name() {
    let scene = Scene::empty().await;
    let mut events = scene.sandbox.events();
    let calls = "mkdir d; symlink d l; write l/../l/f abc; read d/f; append d/f de; rename d/f d/g; \
                 unlink d/g; write /dev/null x; unlink missing";
    assert_eq!(scene.ask(calls).await, "ENOENT");
    scene.view.remove("d").await.unwrap();

    let expected = [
        "worker file.create /d directory",
        "worker file.create /l symlink",
        "worker file.create /d/f file",
        "worker file.open /d/f",
        "worker file.close /d/f 3",
        "worker file.open /d/f",
        "worker file.close /d/f 2",
        "worker file.rename /d/f /d/g",
        "worker file.delete /d/g",
        "owner file.delete /d",
    ];
    assert_eq!(file_events(&mut events), expected);
}

#[tokio::test]
async fn work_through_a_handle_on_a_renamed_directory_is_logged_where_it_happens() {
    let original = tree(&["old/sub/kept", "home/"]);
    for builder in [
        host().sandbox().files(original.path()),
        host().sandbox().dir(original.path()),
    ] {
        let scene = Scene::of(builder).await;
        scene
            .run("open d old/sub rd; rename old home/new; mkdir old; mkdir old/sub")
            .await;
        let mut events = scene.sandbox.events();
        scene
            .run("open-at h d made wc; close h; open-at h d kept w; put h x; close h")
            .await;
        scene.run("open-at h d ../../beside wc").await;
        let expected = [
            "worker file.create /home/new/sub/made file",
            "worker file.open /home/new/sub/made",
            "worker file.close /home/new/sub/made 0",
            "worker file.open /home/new/sub/kept",
            "worker file.close /home/new/sub/kept 1",
            "worker file.create /home/beside file",
            "worker file.open /home/beside",
        ];
        assert_eq!(file_events(&mut events), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_file_event_of_a_guest_follows_its_exit() {
    let sandbox = host().sandbox().create().await.unwrap();
    let (view, mut events) = (sandbox.view(), sandbox.events());
    // Streams that are handed to other guests, and truncations long enough to leave the thread.
    let script = "exec 3> held; while :; do head -c 5000000 /dev/zero > big; seq 9 >&3; done & \
                  sh -c 'while :; do echo y; done' > lines";
    for round in 0..20 {
        let process = view
            .launch("sh")
            .args(["-c", script])
            .process()
            .await
            .unwrap();
        while view.metadata("big").await.is_err() {}
        // Writers wait while the changes are listed.
        let kill = async {
            tokio::time::sleep(Duration::from_millis(round)).await;
            process.kill();
        };
        tokio::join!(sandbox.changes(), kill).0.unwrap();
        process.wait().await.ok();
        view.remove("big").await.unwrap();
    }
    sandbox.close().await.unwrap();

    let (mut ended, mut closes) = (HashSet::new(), 0);
    while let Some(event) = events.next().await {
        let Some(guest) = event.guest() else { continue };
        assert!(!ended.contains(guest), "{event:?} follows the exit");
        closes += usize::from(event.kind() == "file.close");
        if event.kind() == "exit" {
            ended.insert(guest.to_owned());
        }
    }
    assert!(closes >= 40, "{closes}");
}
