//! A sandbox's settings as data.

use cohab::{Error, Limit, Limits, SandboxSpec};
use cohab_tests::host;
use serde_json::json;

#[tokio::test]
async fn a_stored_specification_makes_the_sandbox_that_it_describes() {
    let (files, data) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    std::fs::write(files.path().join("f"), "copied ").unwrap();
    std::fs::write(data.path().join("g"), "mounted ").unwrap();
    let stored = json!({
        "files": files.path(),
        "mounts": [{"host": data.path(), "guest": "/data", "read_only": true}],
        "env": {"WORD": "set"},
        "network": {"allow": ["a.test"], "block": [], "gate": "per-agent", "ca": []},
        "limits": {"memory": "64MiB", "guests": "9"},
        "programs": {"shell": "sh"},
        "secrets": {"KEY": ["a.test"]},
    });
    let mut spec: SandboxSpec = serde_json::from_value(stored.clone()).unwrap();
    let unset = host().sandbox().spec(spec.clone()).create().await;
    assert!(matches!(unset, Err(Error::Invalid(why)) if why.contains("KEY")));

    spec.secrets[0].set_value("hunter2");
    assert_eq!(serde_json::to_value(&spec).unwrap(), stored);
    let builder = host().sandbox().spec(spec);
    assert!(!format!("{builder:?}").contains("hunter2"));
    let sandbox = builder.create().await.unwrap();
    assert_eq!(
        (sandbox.limits().memory, sandbox.limits().guests),
        (64 << 20, 9)
    );
    assert_eq!(sandbox.policy().allow(), ["a.test"]);
    let script = "shell -c 'cat f /data/g'; echo $WORD; echo > /data/g";
    let launch = sandbox.view().launch("sh").args(["-c", script]);
    let process = launch.process().await.unwrap();
    assert_eq!(process.wait().await.unwrap(), 1);
    assert_eq!(&process.stdio().stdout()[..], b"copied mounted set\n");
}

#[test]
fn whole_limits_survive_being_stored() {
    let mut limits = Limits::default();
    limits.timeout = std::time::Duration::from_millis(1500);
    limits.disk = u64::MAX;
    let mut spec = SandboxSpec::default();
    spec.limits = limits.clone().into();
    spec.limits.set(Limit::Depth, "3").unwrap();
    limits.depth = 3;
    let read: SandboxSpec = serde_json::from_str(&serde_json::to_string(&spec).unwrap()).unwrap();
    assert_eq!(read.effective_limits(), limits);
}
