//! A fault of the host reaches the owner as an infrastructure error, whoever met it.

use cohab::{Error, Host, Sandbox};
use cohab_tests::probing;

use crate::support::*;

/// A process that calls the import `boom`.
const CALLS_BOOM: &str = r#"(component
    (import "boom" (func $boom))
    (core func $lowered (canon lower (func $boom)))
    (core module $module
        (import "host" "boom" (func $boom))
        (func (export "run") (result i32) call $boom i32.const 0))
    (core instance $instance
        (instantiate $module (with "host" (instance (export "boom" (func $lowered))))))
    (func $run (result (result)) (canon lift (core func $instance "run")))
    (instance $command (export "run" (func $run)))
    (export "wasi:cli/run@0.2.0" (instance $command)))"#;

async fn with_a_panicking_import() -> Sandbox {
    let boom = |_: cohab::wasmtime::StoreContextMut<_>, (): ()| -> cohab::wasmtime::Result<()> {
        panic!("a bug in the embedder")
    };
    let host = Host::builder().pool(false);
    let host = host.linker(move |linker| linker.root().func_wrap("boom", boom));
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("boom.wasm");
    std::fs::write(&path, wat::parse_str(CALLS_BOOM).unwrap()).unwrap();
    let builder = probing(&host.build().unwrap()).program("boom", path);
    builder.create().await.unwrap()
}

#[tokio::test]
async fn a_panic_in_an_import_ends_every_guest_that_could_hide_it() {
    let sandbox = with_a_panicking_import().await;
    let (view, mut events) = (sandbox.view(), sandbox.events());
    let (bystander, _helper) = (peer(&view, "bystander").await, peer(&view, "helper").await);
    assert!(sandbox.infrastructure_error().is_none());

    let hidden = "catch {status program:boom x}; emit late 0";
    for script in [
        hidden,
        &format!("catch {{ask helper {{{hidden}}}}}; emit late 0"),
    ] {
        let error = soon(exec(&view, script)).await.unwrap_err();
        assert!(matches!(error, Error::Infrastructure(_)), "{error}");
        assert!(error.to_string().contains("a bug in the embedder"));
    }
    for event in events_so_far(&mut events) {
        assert_ne!(event.kind(), "guest.late");
        assert!(event.kind() != "exit" || event.field("status") == "infrastructure");
    }
    assert!(sandbox.infrastructure_error().is_some());
    assert_eq!(bystander.ask("count").await.unwrap(), "1");
}

#[tokio::test]
async fn a_full_host_is_remembered_until_a_reset_even_if_the_guest_copes() {
    let host = Host::builder().max_guests(1).build().unwrap();
    let sandbox = probing(&host).create().await.unwrap();
    let told = run(&sandbox.view(), "catch {status echo}").await;
    assert!(told.contains("max_guests"), "{told}");
    assert!(sandbox.infrastructure_error().unwrap().is_infrastructure());
    sandbox.reset().await.unwrap();
    assert!(sandbox.infrastructure_error().is_none());
}

#[tokio::test]
async fn a_guests_own_limits_and_traps_are_not_the_hosts_fault() {
    let sandbox = limited(|limits| (limits.guests, limits.handles) = (1, 8));
    let sandbox = sandbox.create().await.unwrap();
    for script in ["status echo", "repeat 9 pipe", "alloc 2000", "trap"] {
        match exec(&sandbox.view(), script).await {
            Ok(output) => assert_eq!(output.exit_code, 1),
            Err(error) => assert!(!error.is_infrastructure(), "{error}"),
        }
    }
    assert!(sandbox.infrastructure_error().is_none());
}

#[tokio::test]
async fn a_dense_host_guards_and_reuses_its_stacks() {
    let host = match Host::builder().dense(true).max_guests(2).build() {
        Ok(host) => host,
        Err(old_kernel) => return assert!(old_kernel.to_string().contains("Linux 6.13")),
    };
    let sandbox = cohab_tests::probing(&host).create().await.unwrap();
    let view = sandbox.view();
    let agent = view.agent("probe").await.unwrap();
    for _ in 0..5 {
        let overflow = view.exec("probe-process", ["recurse"]).await;
        assert!(matches!(overflow, Err(cohab::Error::Trapped { .. })));
        assert_eq!(agent.ask("write /f x; read /f").await.unwrap(), "x");
    }
}
