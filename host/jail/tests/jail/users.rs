use std::fs;

use cohab_jail::{Command, Exit, Ids, Jail, Ownership, Root, SpawnError, StartError};

use crate::support::*;

fn as_user(user: &str, mut command: Command) -> Command {
    command.user = Some(user.into());
    command
}

fn with_ada(scratch: &Scratch) -> cohab_jail::JailSpec {
    scratch.write(
        "image/etc/passwd",
        "root:x:0:0::/root:/bin/sh\nada:x:1000:1001::/home/ada:/bin/sh\n",
    );
    scratch.write("image/etc/group", "staff:x:50:ada\n");
    scratch.write("image/home/ada/notes", "");
    scratch.layered(&["image"])
}

#[tokio::test]
async fn the_mapping_is_the_widest_that_the_host_may_make() {
    let jail = host().await;
    match std::env::var("EXPECTED_IDS") {
        Ok(expected) => assert_eq!(format!("{:?}", jail.ids()), expected),
        Err(_) => assert_eq!(
            jail.ids() == Ids::Range,
            rustix::process::geteuid().is_root()
        ),
    }
    let map = shell(&jail, "cat /proc/self/uid_map").await;
    assert!(
        map.lines()
            .all(|line| line.split_whitespace().nth(1) != Some("0")),
        "{map}"
    );
    assert_eq!(shell(&jail, "id -u").await, "0");
}

#[tokio::test]
async fn another_user_is_real_with_a_range_and_refused_with_one_id() {
    let jail = start(|scratch| {
        let mut spec = with_ada(scratch);
        spec.owners.push(Ownership {
            path: "home/ada".into(),
            uid: 1000,
            gid: 1001,
            mode: 0o700,
        });
        spec
    })
    .await;
    if jail.ids() == Ids::Single {
        assert!(matches!(
            jail.spawn(as_user("ada", sh("true"))).await,
            Err(SpawnError::UserRefused(_))
        ));
        assert_eq!(
            shell(&jail, "touch /f && chown 5:5 /f && stat -c %u /f").await,
            "0"
        );
        return;
    }
    let script =
        "id -u; id -G; touch /home/ada/mine; touch /etc/x 2>/dev/null || echo denied > /dev/stdout";
    assert_eq!(
        output(&jail, as_user("ada", sh(script))).await,
        "1000\n1001 50\ndenied"
    );
    assert!(matches!(
        jail.spawn(as_user("bob", sh("true"))).await,
        Err(SpawnError::UnknownUser(_))
    ));
    assert!(matches!(
        jail.spawn(as_user("70000", sh("true"))).await,
        Err(SpawnError::UserRefused(_))
    ));

    let sleeper = jail.spawn(as_user("ada", sh("sleep 1000"))).await.unwrap();
    sleeper.kill().await;
    jail.shutdown().await;
    cohab_jail::reclaim(&jail.scratch).await.unwrap();
    fs::remove_dir_all(jail.scratch.join("upper/home")).unwrap();
}

#[tokio::test]
async fn the_images_user_is_the_default_everywhere() {
    let jail = start(|scratch| {
        let mut spec = with_ada(scratch);
        spec.user = Some("ada".into());
        spec
    })
    .await;
    assert_eq!(
        shell(&jail, "id -un; grep CapEff /proc/self/status").await,
        "ada\nCapEff:\t0000000000000000"
    );
    assert_eq!(jail.user(None).unwrap().home.to_str(), Some("/home/ada"));
    if jail.ids().has_other_users() {
        assert_eq!(
            output(&jail, as_user("root", sh("touch /etc/x && id -u"))).await,
            "0"
        );
    }

    let scratch = Scratch::new();
    let mut spec = with_ada(&scratch);
    spec.user = Some("bob".into());
    assert!(matches!(
        Jail::start(spec).await,
        Err(StartError::Invalid(_))
    ));
}

#[tokio::test]
async fn a_fifo_in_place_of_the_password_file_does_not_hang_the_host() {
    let jail = host().await;
    shell(&jail, "rm /etc/passwd; mkfifo /etc/passwd").await;
    assert_eq!(
        run(&jail, as_user("root", sh("true"))).await.0,
        Exit::Code(0)
    );
}

#[tokio::test]
async fn package_managers_work() {
    let jail = start(|scratch| scratch.spec(Root::Layers(vec![debian()]))).await;
    let script = r#"set -e; cd /tmp; mkdir -p p/DEBIAN p/usr/share/demo repository
        echo hello > p/usr/share/demo/file
        printf 'Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: b\n' > p/DEBIAN/control
        printf '#!/bin/sh -e\nuseradd -m demo\nchown demo:demo /usr/share/demo/file\n' > p/DEBIAN/postinst
        chmod +x p/DEBIAN/postinst; dpkg-deb -b p repository/demo.deb; cd repository
        { cat ../p/DEBIAN/control; echo Filename: demo.deb; echo Size: $(stat -c %s demo.deb)
          echo SHA256: $(sha256sum demo.deb | cut -c-64); } > Packages
        echo 'deb [trusted=yes] copy:/tmp/repository ./' > /etc/apt/sources.list
        apt-get update; apt-get install -y demo

        tar -c --owner=1234 --group=1234 Packages | tar -x -C /opt
        mkdir demo-1.dist-info; touch demo.py demo-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1\n' > demo-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > demo-1.dist-info/WHEEL
        python3 -m zipfile -c demo-1-py3-none-any.whl demo.py demo-1.dist-info
        pip install --no-index --break-system-packages demo-1-py3-none-any.whl"#;
    shell(&jail, script).await;
    let check =
        "python3 -c 'import demo' && stat -c %U /usr/share/demo/file && stat -c %u /opt/Packages";
    let expected = if jail.ids().has_other_users() {
        "demo\n1234"
    } else {
        "root\n0"
    };
    assert_eq!(shell(&jail, check).await, expected);
}

#[tokio::test]
async fn the_files_of_subordinate_users_can_be_copied_and_reclaimed() {
    let describe = |scratch: &Scratch| {
        let mut spec = with_ada(scratch);
        spec.user = Some("ada".into());
        spec
    };
    let (jail, copy) = (start(describe).await, Scratch::new());
    let copy_upper =
        || cohab_jail::copy_owned_blocking(&jail.scratch.join("upper"), &copy.join("upper"));
    if jail.ids() != Ids::Subordinate {
        assert_eq!(
            copy_upper().unwrap_err().kind(),
            std::io::ErrorKind::Unsupported
        );
        return;
    }
    let script =
        "mkdir -m 700 /d; echo x > /d/f; ln /d/f /d/g; mkfifo /d/p; chown 7:8 /d/f; chmod 4700 /d/f
        rm -r /etc/group /home; mkdir /home";
    output(&jail, as_user("root", sh(script))).await;
    copy_upper().unwrap();

    let second = Jail::start(describe(&copy)).await.unwrap();
    let script = "stat -c '%u:%g %a %h' /d /d/g; test -p /d/p && test ! -e /etc/group && ls /home";
    assert_eq!(
        output(&second, as_user("root", sh(script))).await,
        "0:0 700 2\n7:8 4700 2"
    );
    assert!(fs::read(copy.join("upper/d/f")).is_err());
    cohab_jail::reclaim(&copy).await.unwrap();
    assert_eq!(fs::read(copy.join("upper/d/f")).unwrap(), b"x\n");

    let error =
        cohab_jail::copy_owned_blocking(&copy.join("missing"), &copy.join("to")).unwrap_err();
    assert!(error.to_string().contains("missing"), "{error}");
}
