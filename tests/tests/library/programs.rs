//! Finding, checking and caching programs.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cohab::{Error, Host, Limits};
use cohab_tests::{guest, host};
use futures::future::join_all;
use tempfile::TempDir;

use crate::support::*;

fn exiting(code: u32) -> Vec<u8> {
    let text = format!(
        r#"(module (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
             (func (export "_start") (call $exit (i32.const {code}))))"#
    );
    wat::parse_str(text).unwrap()
}

fn file(dir: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.path().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

fn host_caching_in(dir: &Path) -> Host {
    Host::builder()
        .max_guests(16)
        .cache_dir(dir)
        .build()
        .unwrap()
}

async fn exit_code(host: &Host, program: &Path) -> u8 {
    let sandbox = host.sandbox().create().await.unwrap();
    sandbox
        .view()
        .launch(program)
        .output()
        .await
        .unwrap()
        .exit_code
}

fn cached_code(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension() == Some("code".as_ref()))
        .collect()
}

#[tokio::test]
async fn a_bad_program_is_named_with_the_cause() {
    let dir = TempDir::new().unwrap();
    let whole = fs::read(guest("probe")).unwrap();
    let wat = |text| wat::parse_str(text).unwrap();
    let cases = [
        (file(&dir, "empty é.wasm", ""), "not a WebAssembly"),
        (file(&dir, "text.wasm", "(component)"), "not a WebAssembly"),
        (file(&dir, "cut.wasm", &whole[..whole.len() / 2]), "damaged"),
        (file(&dir, "cut1.wasm", &exiting(0)[..30]), "damaged"),
        (
            file(&dir, "idle.wasm", wat("(component)")),
            "exports neither",
        ),
        (file(&dir, "library.wasm", wat("(module)")), "_start"),
        (
            file(
                &dir,
                "env.wasm",
                wat(r#"(module (import "env" "f" (func)))"#),
            ),
            "env::f",
        ),
        (dir.path().to_owned(), "not a file"),
        (dir.path().join("absent.wasm"), "no program"),
    ];
    for (path, cause) in cases {
        let message = host().program(&path).await.unwrap_err().to_string();
        assert!(
            message.contains(path.to_str().unwrap()) && message.contains(cause),
            "{message}"
        );
    }
}

#[tokio::test]
async fn precompiled_code_and_huge_files_are_refused() {
    let (dir, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let host = host_caching_in(cache.path());
    host.program(file(&dir, "a.wasm", exiting(0)))
        .await
        .unwrap();
    let precompiled = host
        .program(&cached_code(cache.path())[0])
        .await
        .unwrap_err();
    assert!(
        precompiled.to_string().contains("not a WebAssembly"),
        "{precompiled}"
    );

    let huge = file(&dir, "huge.wasm", exiting(0));
    fs::File::options()
        .write(true)
        .open(&huge)
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    assert!(
        host.program(&huge)
            .await
            .unwrap_err()
            .to_string()
            .contains("256 MiB")
    );
}

#[tokio::test]
async fn every_import_that_the_host_lacks_is_listed() {
    let dir = TempDir::new().unwrap();
    let text = r#"(component
        (import "acme:a/b@1.0.0" (instance (export "f" (func))))
        (import "wasi:random/random@0.2.0" (instance (export "get-random-u64" (func (result u64)))))
        (import "wasi:keyvalue/store@0.2.0" (instance (export "g" (func)))))"#;
    let path = file(&dir, "needy.wasm", wat::parse_str(text).unwrap());
    let inspection = host().inspect(&path).await.unwrap();
    assert_eq!(inspection.imports.len(), 3);
    assert_eq!(
        inspection.missing,
        ["acme:a/b@1.0.0", "wasi:keyvalue/store@0.2.0"]
    );
    let message = host().program(&path).await.unwrap_err().to_string();
    assert!(
        message.contains("acme:a/b@1.0.0, wasi:keyvalue/store@0.2.0"),
        "{message}"
    );
}

#[tokio::test]
async fn the_wrong_kind_of_launch_says_which_to_use() {
    let sandbox = sandbox().await;
    let view = sandbox.view();
    assert!(
        view.agent("probe-process")
            .await
            .unwrap_err()
            .to_string()
            .contains("`exec`")
    );
    assert!(
        view.launch("probe")
            .output()
            .await
            .unwrap_err()
            .to_string()
            .contains("`ask`")
    );
    sandbox.try_close().await.unwrap();
}

#[tokio::test]
async fn guests_launch_by_name_and_never_by_path() {
    let sandbox = sandbox().await;
    let script = format!(
        "catch {{status program:{} echo}}",
        guest("probe_process").display()
    );
    assert!(run(&sandbox.view(), &script).await.starts_with("NotFound"));
}

#[tokio::test]
async fn bundled_programs_are_found_by_name_or_alias_and_a_missing_one_says_how_to_add_it() {
    let dir = TempDir::new().unwrap();
    fs::copy(guest("probe_process"), dir.path().join("tool.wasm")).unwrap();
    file(&dir, "tool.aliases", "other\r\n");
    let host = Host::builder()
        .max_guests(16)
        .programs_dir(dir.path())
        .build()
        .unwrap();
    assert_eq!(host.bundled(), ["other", "tool"]);
    let sandbox = host.sandbox().create().await.unwrap();
    let output = sandbox
        .view()
        .exec("other", ["argv0; process program:tool argv0"])
        .await;
    assert_eq!(text(output.unwrap().stdout), "other\ntool");
    let missing = host.program("python3").await.unwrap_err();
    assert!(matches!(&missing, Error::NotFound(why) if why.contains("make install-programs")));
}

#[tokio::test]
async fn a_program_is_compiled_once_and_again_only_when_it_changes() {
    let (dir, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = file(&dir, "a.wasm", exiting(3));
    let host = host_caching_in(cache.path());
    assert_eq!(
        join_all((0..8).map(|_| exit_code(&host, &path))).await,
        [3; 8]
    );
    let inode = || cached_code(cache.path())[0].metadata().unwrap().ino();
    let first = inode();

    let copy = file(&dir, "copy.wasm", exiting(3));
    assert_eq!(exit_code(&host_caching_in(cache.path()), &copy).await, 3);
    assert_eq!((cached_code(cache.path()).len(), inode()), (1, first));

    fs::write(&path, exiting(4)).unwrap();
    assert_eq!(exit_code(&host, &path).await, 4);
}

#[tokio::test]
async fn a_damaged_cache_entry_is_rebuilt() {
    let (dir, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = file(&dir, "a.wasm", exiting(5));
    assert_eq!(exit_code(&host_caching_in(cache.path()), &path).await, 5);
    let code = cached_code(cache.path()).remove(0);
    let intact = fs::read(&code).unwrap();
    let damages: [fn(&fs::File); 3] = [
        |file| file.set_len(100).unwrap(),
        |file| file.write_all_at(&[0xcc; 8192], 4096).unwrap(),
        |file| file.set_len(0).unwrap(),
    ];
    for damage in damages {
        // A copy, since a guest that has just ended may still have the entry mapped.
        let copy = file(&dir, "copy", &intact);
        damage(&fs::File::options().write(true).open(&copy).unwrap());
        fs::rename(copy, &code).unwrap();
        assert_eq!(exit_code(&host_caching_in(cache.path()), &path).await, 5);
        assert!(fs::read(&code).unwrap() == intact);
    }
}

/// Makes `path` with exactly this mode.
fn directory(path: PathBuf, mode: u32) -> PathBuf {
    fs::create_dir(&path).unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
    path
}

/// Why a host that must have a cache cannot keep it in `cache`.
async fn cache_refusal(cache: &Path, program: &Path) -> Option<String> {
    let host = Host::builder().pool(false).cache_dir(cache);
    let host = host.require_cache(true).build().unwrap();
    let loaded = host.program(program).await;
    loaded.err().map(|error| error.to_string())
}

#[tokio::test]
async fn a_cache_that_others_can_write_is_not_used() {
    let dir = TempDir::new().unwrap();
    let program = file(&dir, "a.wasm", exiting(6));
    let open = directory(dir.path().join("open"), 0o777);
    let sticky = directory(dir.path().join("sticky"), 0o1777);
    let below = directory(open.join("below"), 0o700);
    symlink("open/below", dir.path().join("link")).unwrap();
    let mut cases = vec![
        (open.clone(), open.clone()),
        (sticky.clone(), sticky.clone()),
        (below, open.clone()),
        (dir.path().join("link"), open),
    ];
    // Only root can give a directory away.
    if rustix::process::geteuid().is_root() {
        let shared = directory(dir.path().join("shared"), 0o770);
        chown(&shared, None, Some(1)).unwrap();
        let foreign = directory(dir.path().join("foreign"), 0o755);
        chown(&foreign, Some(1), None).unwrap();
        cases.extend([(shared.clone(), shared), (foreign.join("below"), foreign)]);
    }
    for (cache, culprit) in cases {
        assert_eq!(exit_code(&host_caching_in(&cache), &program).await, 6);
        let refusal = cache_refusal(&cache, &program).await.unwrap();
        let named = format!(": {} ", culprit.display());
        assert!(refusal.contains(&named), "{refusal}");
        assert!(cached_code(&cache).is_empty());
    }
    assert_eq!(cache_refusal(&sticky.join("mine"), &program).await, None);
}

#[tokio::test]
async fn a_cache_that_the_users_group_can_write_is_used_only_if_that_group_is_private() {
    let id = |flag| std::process::Command::new("id").arg(flag).output().unwrap();
    let is_private = id("-un").stdout == id("-gn").stdout;
    let dir = TempDir::new().unwrap();
    let parent = directory(dir.path().join("parent"), 0o775);
    let cache = directory(parent.join("cache"), 0o775);
    let refusal = cache_refusal(&cache, &file(&dir, "a.wasm", exiting(0))).await;
    assert_eq!(refusal.is_none(), is_private, "{refusal:?}");
}

#[tokio::test]
async fn code_that_others_could_have_written_is_not_run() {
    let (dir, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let (program, other) = (file(&dir, "a.wasm", exiting(1)), dir.path().join("other"));
    exit_code(&host_caching_in(cache.path()), &program).await;
    exit_code(&host_caching_in(&other), &file(&dir, "b.wasm", exiting(2))).await;
    let (code, planted) = (&cached_code(cache.path())[0], &cached_code(&other)[0]);

    let plant = || {
        fs::remove_file(code).unwrap();
        fs::copy(planted, code).unwrap();
        let sealed = planted.metadata().unwrap().modified().unwrap();
        fs::File::open(code).unwrap().set_modified(sealed).unwrap();
    };
    let run = async || exit_code(&host_caching_in(cache.path()), &program).await;
    plant();
    assert_eq!(run().await, 2, "the user's own files are trusted");
    fs::set_permissions(code, PermissionsExt::from_mode(0o664)).unwrap();
    assert_eq!(run().await, 1);
    fs::remove_file(code).unwrap();
    symlink(planted, code).unwrap();
    assert_eq!(run().await, 1);
    if rustix::process::geteuid().is_root() {
        plant();
        chown(code, Some(1), None).unwrap();
        assert_eq!(run().await, 1);
    }
}

#[tokio::test]
async fn a_compile_lock_that_is_never_released_delays_a_launch_but_does_not_stop_it() {
    let (dir, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let path = file(&dir, "a.wasm", exiting(7));
    host_caching_in(cache.path()).program(&path).await.unwrap();
    let code = cached_code(cache.path()).remove(0);
    let lock = fs::File::open(code.with_extension("sum")).unwrap();
    lock.lock().unwrap();
    fs::remove_file(&code).unwrap();
    let host = host_caching_in(cache.path());
    assert_eq!(soon(exit_code(&host, &path)).await, 7);
    assert!(code.exists());
}

#[tokio::test]
async fn a_sandbox_whose_guests_could_write_the_cache_is_refused() {
    let dir = TempDir::new().unwrap();
    let host = host_caching_in(&dir.path().join("cache"));
    for builder in [
        host.sandbox().dir(dir.path()),
        host.sandbox().mount(dir.path(), "/m"),
    ] {
        assert!(
            builder
                .create()
                .await
                .unwrap_err()
                .to_string()
                .contains("COHAB_CACHE_DIR")
        );
    }
    host.sandbox()
        .mount_read_only(dir.path(), "/m")
        .create()
        .await
        .unwrap();
}

#[tokio::test]
async fn waiting_for_the_compiler_does_not_count_against_a_guests_time() {
    let (programs, cache) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let tool = file(&programs, "tool.wasm", exiting(9));
    host_caching_in(cache.path()).program(&tool).await.unwrap();
    // Holding the entry's lock stands for another process that is compiling it.
    let code = cached_code(cache.path()).remove(0);
    let lock = fs::File::open(code.with_extension("sum")).unwrap();
    lock.lock().unwrap();
    fs::remove_file(code).unwrap();

    let (tell, mut slow) = tokio::sync::mpsc::unbounded_channel();
    let host = Host::builder()
        .max_guests(16)
        .cache_dir(cache.path())
        .programs_dir(programs.path());
    let host = host
        .on_slow_compile(move |name| drop(tell.send(name.to_owned())))
        .build()
        .unwrap();
    let mut limits = Limits::default();
    limits.timeout = Duration::from_secs(2);
    let sandbox = cohab_tests::probing(&host)
        .limits(limits)
        .create()
        .await
        .unwrap();
    let view = sandbox.view();
    let release = async {
        while slow.recv().await.unwrap() != "tool" {}
        tokio::time::sleep(Duration::from_millis(1500)).await;
        drop(lock);
    };
    assert_eq!(
        tokio::join!(run(&view, "agent {status program:tool x}"), release).0,
        "9"
    );
}
