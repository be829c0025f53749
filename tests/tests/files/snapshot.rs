//! A snapshot is an image of a sandbox's own files.

use std::io::ErrorKind;
use std::process::Command;
use std::time::Duration;

use cohab::{Error, Limits, Sandbox, SandboxBuilder};
use cohab_tests::{built, host};

use crate::support::{Scene, changes, io_kind, names, tree};

fn from(image: &str) -> SandboxBuilder {
    host().sandbox().image(image)
}

async fn restored(sandbox: &Sandbox) -> Sandbox {
    let image = sandbox.snapshot_unnamed().await.unwrap();
    from(&image).create().await.unwrap()
}

/// The output of a script that must succeed.
async fn sh(sandbox: &Sandbox, script: &str) -> String {
    let output = sandbox.view().exec("sh", ["-ec", script]).await.unwrap();
    assert_eq!(output.exit_code, 0, "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn writers(result: cohab::Result<String>) -> Vec<String> {
    match result {
        Err(Error::Busy { users, .. }) => users,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// Runs some of these tests again, as `wrapper` starts them.
fn run_again(wrapper: &mut Command, filter: &str) {
    let output = wrapper
        .args([filter, "--skip", "::again"])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(
        output.status.success() && text.contains(" ... ok"),
        "{text}"
    );
}

#[tokio::test]
async fn native_files_come_back_as_they_were() {
    let debian = built("tools/test-images/debian.tar");
    let sandbox = from(debian.to_str().unwrap()).create().await.unwrap();
    let script = "
        rm /etc/issue /etc/shells; rm -r /etc/skel /opt; mkdir /etc/skel; echo now a file > /opt
        echo t > /tmp/t; touch /var/mail/new /etc/skel/new; echo >> /etc/shadow
        mkdir -p /w/shut; cd /w; echo x > a; ln a b; ln -s ..//a/ l; mkfifo p; echo y > shut/f
        touch \"$(printf 'line\\nbreak\\377')\" $(printf %0200d 0); ln -s $(printf %0300d 0) far
        chmod 4511 a; chmod 0 shut/f shut; chmod 500 /w";
    sh(&sandbox, script).await;
    let describe = "
        find /w /opt /etc/skel /etc/issue* /etc/sh* /var/mail /tmp/t \
            -printf '%p %M %U:%G %T@ %l\\n' | sort | cat -v
        stat -c '%h %s' /w/a /w/b; cat /opt /tmp/t /w/shut/f";
    let before = sh(&sandbox, describe).await;
    let first = restored(&sandbox).await;
    sandbox.close().await.unwrap();
    assert_eq!(sh(&first, describe).await, before);
    assert!(changes(&first).await.is_empty());

    sh(&first, "rm -r /w /tmp/t; echo back > /etc/issue").await;
    let second = restored(&first).await;
    assert_eq!(
        sh(&second, "ls -A /tmp; test ! -e /w; cat /etc/issue").await,
        "back"
    );
    first.reset().await.unwrap();
    assert_eq!(sh(&first, describe).await, before);
}

#[tokio::test]
async fn a_snapshot_of_the_host_has_its_programs_and_only_the_sandboxs_own_files() {
    let (mounted, store) = (tree(&["private"]), tree(&[]));
    let host = cohab::Host::builder().image_store(store.path()).pool(false);
    let host = host.build().unwrap();
    let builder = host.sandbox().image("host").mount(mounted.path(), "/m");
    let builder = builder.secret("KEY", "hunter2", ["https://example.com"]);
    let sandbox = builder.allow("https://example.com").create().await.unwrap();
    let script = "test -s $SSL_CERT_FILE; touch /m/new /kept; echo x >> /etc/hosts; rm /etc/group";
    sh(&sandbox, script).await;
    let digest = sandbox.snapshot("over-host").await.unwrap();
    assert_eq!(host.resolve_image("over-host").await.unwrap(), digest);

    let [layer] = &names(&store.path().join("layers"))[..] else {
        panic!("not one layer")
    };
    let files = store.path().join(format!("layers/{layer}/fs"));
    assert_eq!(names(&files), ["etc", "kept"]);
    assert_eq!(names(&files.join("etc")), ["group"]);

    let rollout = host.sandbox().image("over-host").create().await.unwrap();
    assert!(rollout.policy().allow().is_empty());
    sh(
        &rollout,
        "test ! -e /m -a ! -e /etc/group; rm /kept; echo >> /etc/passwd",
    )
    .await;
    let expected = ["modified file /etc/passwd", "deleted file /kept"];
    assert_eq!(changes(&rollout).await, expected);
}

#[tokio::test]
async fn other_users_keep_their_files() {
    let store = tree(&[]);
    let host = cohab::Host::builder().image_store(store.path()).pool(false);
    let host = host.build().unwrap();
    let mut sandbox = host.sandbox().image("host").create().await.unwrap();
    let script = "
        mkdir -m 700 /d /gone; echo x > /d/f; ln /d/f /d/g; ln -s f /d/l; touch /d/r /gone/1 /2 /3
        chown -h 12:34 /d /d/f /d/l; chmod 6700 /d/f";
    let again = "rm -r /gone /2 /3; mkdir /gone; chown 0:56 /d/l -h; touch /d/é";
    let describe = "find /d /gone /[23] -printf '%p %M %U:%G %T@\\n' 2>&- | sort; cat /d/g";
    for script in [script, again] {
        sh(&sandbox, script).await;
        let before = sh(&sandbox, describe).await;
        if std::env::var_os("EXPECT_OTHER_USERS").is_some() || rustix::process::geteuid().is_root()
        {
            assert!(before.contains("/d/f -rws--S--- 12:34"), "{before}");
        }
        let image = sandbox.snapshot_unnamed().await.unwrap();
        sandbox.close().await.unwrap();
        sandbox = host.sandbox().image(image).create().await.unwrap();
        assert_eq!(sh(&sandbox, describe).await, before);
    }
    sandbox.close().await.unwrap();
}

#[tokio::test]
async fn a_command_that_is_writing_is_named_and_a_job_is_only_paused() {
    let mounted = tree(&[]);
    let builder = from("host").mount(mounted.path(), "/m");
    let sandbox = builder.create().await.unwrap();
    let start = async |name: &str, script: &str| {
        let script = format!("{script}; echo; exec sleep 9000");
        let launch = sandbox.view().launch("sh").args(["-c", &script]).name(name);
        let process = launch.process().await.unwrap();
        while process.stdio().stdout().is_empty() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        process
    };
    let harmless = "exec 3</etc/passwd 4>/m/f 5>/dev/null 6>/nameless; rm /nameless";
    let _idle = start("idle", harmless).await;
    let writer = start("writer", "exec 3>/half").await;
    assert_eq!(writers(sandbox.snapshot("never").await), ["writer"]);
    writer.kill();
    writer.wait().await.ok();

    let job = "(while :; do n=$((n+1)); echo $n >> /a; echo $n >> /b; done) >/log 2>&1 &
        until [ -s /b ]; do :; done";
    let launch = sandbox.view().launch("sh").args(["-c", job]).name("solver");
    launch.output().await.unwrap();
    assert_eq!(
        sandbox.live_processes().unwrap(),
        ["idle", "a job of solver"]
    );
    let copy = restored(&sandbox).await;
    let lead = sh(&copy, "echo $(($(wc -l < /a) - $(wc -l < /b)))").await;
    assert!(lead == "0" || lead == "1", "{lead}");
    assert!(copy.live_processes().unwrap().is_empty());
    sandbox.shutdown(Duration::ZERO).await.unwrap();
}

#[tokio::test]
async fn wasm_guests_that_are_writing_are_named() {
    let mounted = tree(&[]);
    let scene = Scene::of(host().sandbox().mount(mounted.path(), "/m")).await;
    scene
        .run("open m /m/f wc; open h /tmp/f wc; put h half")
        .await;
    assert_eq!(writers(scene.sandbox.snapshot_unnamed().await), ["worker"]);
    let finish = async {
        tokio::time::sleep(Duration::from_millis(50)).await;
        scene.run("put h -whole; close h; open r /tmp/f r").await;
    };
    let (image, ()) = tokio::join!(scene.sandbox.snapshot_unnamed(), finish);
    // On a slow machine it may have given up first.
    let image = image.unwrap_or(scene.sandbox.snapshot_unnamed().await.unwrap());
    let copy = from(&image).create().await.unwrap();
    assert_eq!(copy.view().read("/tmp/f").await.unwrap(), b"half-whole");
}

#[tokio::test]
async fn wasm_only_snapshots_gain_no_native_programs_and_no_files() {
    let (files, mounted) = (
        tree(&["bin/", "dev/f", "etc/hosts", "proc/f"]),
        tree(&["f"]),
    );
    std::fs::copy("/bin/true", files.path().join("bin/sh")).unwrap();
    let builder = host().sandbox().files(files.path());
    let sandbox = builder
        .mount(mounted.path(), "/tmp")
        .create()
        .await
        .unwrap();
    // A fork's copy of a mount is still a mount.
    let mut sandbox = sandbox.fork().await.unwrap();
    for _ in 0..2 {
        sandbox.view().write("/note", sandbox.id()).await.unwrap();
        sandbox = restored(&sandbox).await;
        let listed = sh(&sandbox, "echo /* /tmp/*; cat /dev/f /etc/hosts /proc/f").await;
        assert_eq!(
            listed,
            "/bin /dev /etc /note /proc /tmp /tmp/*\ndev/fetc/hostsproc/f"
        );
        assert!(!sandbox.view().launch("/bin/sh").is_native().await.unwrap());
    }
}

/// The sandbox without an image says what the one with it must do.
#[tokio::test]
async fn wasm_only_snapshots_behave_as_copied_files_do() {
    let limited = |builder: SandboxBuilder| {
        let mut limits = Limits::default();
        limits.disk = 1000;
        builder.limits(limits)
    };
    let calls = "
        ls /; ls /d; ls /tmp; read /l; readlink /l; read /was-dir; read /was-file/f; ls /emptied
        rename /d /moved; ls /moved/e; read /d/f; rename /moved/e /d; rename /tmp /t
        rename /tmp/t /t; read /tmp/t; append /top more; read /other; unlink /same; write /same x
        rmdir /keep; touch /keep/f 5; open h /keep/g wc; truncate h 5000; close h";
    for link in ["write /other top", "link /top /other"] {
        let files = tree(&[
            "d/f",
            "d/e/g",
            "top",
            "same",
            "keep/f",
            "was-dir/f",
            "was-file",
            "emptied/f",
        ]);
        let first = host().sandbox().files(files.path()).create().await.unwrap();
        let change = format!(
            "remove-all /was-dir; write /was-dir x; unlink /was-file; mkdir /was-file; \
             write /was-file/f x; remove-all /emptied; mkdir /emptied; symlink /d/f /l; \
             write /tmp/t t; {link}"
        );
        let layered = Scene::in_sandbox(restored(&first).await).await;
        let plain = Scene::in_sandbox(first).await;
        layered.run(&change).await;
        plain.run(&change).await;
        let image = layered.sandbox.snapshot_unnamed().await.unwrap();

        let (out, mut seen) = (tree(&[]), Vec::new());
        plain.view.copy_out("/", out.path()).await.unwrap();
        let plain = limited(host().sandbox().files(out.path()))
            .create()
            .await
            .unwrap();
        plain.view().write("/tmp/t", "t").await.unwrap();
        plain.view().remove("/l").await.unwrap();
        let plain = Scene::in_sandbox(plain).await;
        plain.run("symlink /d/f /l").await;
        let layered = limited(from(&image)).create().await.unwrap();
        let sandboxes = [
            plain.sandbox.fork().await,
            layered.fork().await,
            Ok(layered),
        ];
        for sandbox in sandboxes {
            let (scene, mut answers) = (Scene::in_sandbox(sandbox.unwrap()).await, Vec::new());
            for call in calls.trim().split([';', '\n']) {
                answers.push(format!("{call} => {}", scene.ask(call).await));
            }
            answers.extend(changes(&scene.sandbox).await);
            let fork = scene.sandbox.fork().await.unwrap();
            answers.push(sh(&fork, "find / | sort").await);
            seen.push(answers);
        }
        assert!(seen[0].contains(&"deleted file /d/e/g".into()), "{seen:?}");
        assert_eq!(seen[1], seen[0]);
        assert_eq!(seen[2], seen[0]);
    }
}

#[tokio::test]
async fn wasm_only_snapshots_take_files_and_mounts_and_are_not_copied_if_they_can_be_mounted() {
    let (base, more) = (tree(&["src/a", "src/b"]), tree(&["src/b/", "src/c"]));
    let sandbox = host().sandbox().dir(base.path()).create().await.unwrap();
    let image = sandbox.snapshot_unnamed().await.unwrap();
    let builder = from(&image).files(more.path()).mount(base.path(), "/m");
    let rollout = builder.create().await.unwrap();
    assert_eq!(
        sh(&rollout, "echo /src/*/ /src/* /m/*; rm /src/a").await,
        "/src/b/ /src/a /src/b /src/c /m/src"
    );
    rollout.reset().await.unwrap();
    assert_eq!(rollout.view().read("/src/a").await.unwrap(), b"src/a");
    for (builder, cause) in [
        (from(&image).dir(more.path()), "cannot be used in place"),
        (from(&image).mount(more.path(), "/src"), "would hide src"),
    ] {
        let error = builder.create().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }

    // The command looks for a copy in its own temporary directory.
    let (temp, user) = (tree(&[]), rustix::process::geteuid().as_raw());
    let mut exec = Command::new(cohab_tests::cohab_binary());
    exec.args(["exec", "--image", &image, "--dir-ro"]);
    exec.arg(format!("{}::/t", temp.path().display()));
    exec.args(["sh", "-c", "cat /src/b; find /t -name b | wc -l"]);
    exec.env("COHAB_STORE", built(format!("test-store-{user}")));
    let output = exec.env("TMPDIR", temp.path()).output().unwrap();
    let copies = u8::from(std::env::var_os("EXPECT_COPIES").is_some());
    assert_eq!(
        output.stdout,
        format!("src/b{copies}\n").as_bytes(),
        "{output:?}"
    );
    assert!(names(temp.path()).is_empty());
}

#[tokio::test]
async fn what_no_image_can_hold_is_refused_by_name() {
    let sandbox = host().sandbox().create().await.unwrap();
    let digest = format!("sha256:{}", "0".repeat(64));
    for name in [
        "",
        "host",
        "./here",
        "a.tar",
        "Upper",
        "a b",
        &digest,
        &format!("a@{digest}"),
    ] {
        let refused = sandbox.snapshot(name).await;
        assert!(
            matches!(refused, Err(Error::Invalid(_))),
            "{name}: {refused:?}"
        );
    }
    let deep = "d/".repeat(300) + "f";
    for (path, cause) in [("/.wh.f", "\"/.wh.f\""), (&deep, "limit for a path")] {
        sandbox.view().write(path, "").await.unwrap();
        let error = sandbox.snapshot_unnamed().await.unwrap_err();
        assert!(
            error.to_string().contains(cause) && !error.is_infrastructure(),
            "{error}"
        );
        sandbox.reset().await.unwrap();
    }
    assert_eq!(
        io_kind(restored(&sandbox).await.view().read("/d").await),
        ErrorKind::NotFound
    );
    sandbox.close().await.unwrap();
    assert!(matches!(
        sandbox.snapshot("late").await,
        Err(Error::Closed(_))
    ));
}

#[tokio::test]
async fn a_long_chain_of_forks_and_snapshots_keeps_working() {
    let mut sandbox = from("host").create().await.unwrap();
    for link in 0..100 {
        let script = format!(
            "mkdir -p /d /e; echo {link} >> /log; echo {link} > /d/{link}; rm -f /d/{}; ln /d/{link} /e/{link}
             [ $(({link} % 40)) != 0 ] || {{ rm -r /e; mkdir /e; }}",
            link - 2
        );
        sh(&sandbox, &script).await;
        sandbox = restored(&sandbox.fork().await.unwrap()).await;
    }
    let expected = (81..100)
        .map(|link| link.to_string())
        .collect::<Vec<_>>()
        .join(" ");
    let found = sh(&sandbox, "wc -l < /log; echo /d/*; echo $(cat /e/*)").await;
    assert_eq!(found, format!("100\n/d/98 /d/99\n{expected}"));
}

#[test]
fn again_as_an_ordinary_user() {
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-user=1000", "--map-group=1000"]);
    unshare.arg(std::env::current_exe().unwrap());
    run_again(unshare.args(["--skip", "long_chain"]), "snapshot::");
}

#[test]
fn again_where_user_namespaces_are_forbidden() {
    // The limit belongs to the test's own user namespace.
    let script = r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#;
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "sh", "-c", script, "sh"]);
    unshare.arg(std::env::current_exe().unwrap());
    run_again(unshare.env("EXPECT_COPIES", "1"), "snapshot::wasm_");
}

#[test]
fn again_with_subordinate_ids() {
    if !rustix::process::geteuid().is_root() {
        return;
    }
    // The ranges are mounted in the test's own mount namespace.
    let script = r#"
        echo nobody:3000000:65536 > ranges; install "$0" tests; chmod 1777 .
        mount --bind ranges /etc/subuid; mount --bind ranges /etc/subgid
        exec setpriv --reuid 65534 --regid 65534 --clear-groups ./tests "$@""#;
    let (scratch, mut unshare) = (tree(&[]), Command::new("unshare"));
    unshare.args(["--mount", "sh", "-ec", script]);
    unshare.arg(std::env::current_exe().unwrap());
    unshare
        .current_dir(scratch.path())
        .env("HOME", scratch.path());
    unshare
        .env("TMPDIR", scratch.path())
        .env("EXPECT_OTHER_USERS", "1");
    run_again(&mut unshare, "snapshot::other_users");
}
