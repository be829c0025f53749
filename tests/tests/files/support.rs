//! A sandbox with the `files` guest in it, and host directories to give it.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use cohab::{Agent, Error, Limits, Sandbox, SandboxBuilder, View};
use cohab_tests::{guest, host};
use tempfile::TempDir;

pub struct Scene {
    pub sandbox: Sandbox,
    pub view: View,
    pub agent: Agent,
}

impl Scene {
    pub async fn empty() -> Self {
        Self::of(host().sandbox()).await
    }

    pub async fn of(builder: SandboxBuilder) -> Self {
        Self::in_sandbox(builder.create().await.unwrap()).await
    }

    pub async fn in_sandbox(sandbox: Sandbox) -> Self {
        let view = sandbox.view();
        let agent = view
            .launch(guest("files"))
            .name("worker")
            .agent()
            .await
            .unwrap();
        Self {
            sandbox,
            view,
            agent,
        }
    }

    pub async fn another_guest(&self) -> Agent {
        self.view.agent(guest("files")).await.unwrap()
    }

    pub async fn ask(&self, calls: &str) -> String {
        self.agent.ask(calls).await.unwrap()
    }

    /// Makes calls that must succeed.
    pub async fn run(&self, calls: &str) {
        assert_eq!(self.ask(calls).await, "ok", "{calls}");
    }

    /// Each line is `CALLS => REPLY`.
    pub async fn expect(&self, lines: &str) {
        for line in lines.lines().filter(|line| !line.trim().is_empty()) {
            let (calls, reply) = line.split_once("=>").unwrap();
            assert_eq!(self.ask(calls).await, reply.trim(), "{}", calls.trim());
        }
    }

    pub async fn close(self) {
        drop(self.agent);
        self.sandbox.close().await.unwrap();
    }
}

pub fn limited(set: impl FnOnce(&mut Limits)) -> SandboxBuilder {
    let mut limits = Limits::default();
    set(&mut limits);
    host().sandbox().limits(limits)
}

/// A host directory with these files, each holding its own path. A final slash makes a directory.
pub fn tree(paths: &[&str]) -> TempDir {
    let root = TempDir::new().unwrap();
    for path in paths {
        let (parents, name) = path.rsplit_once('/').unwrap_or(("", path));
        fs::create_dir_all(root.path().join(parents)).unwrap();
        if !name.is_empty() {
            fs::write(root.path().join(path), path).unwrap();
        }
    }
    root
}

/// All that can be told about a host tree, to compare it before and after.
pub fn fingerprint(path: &Path) -> Vec<String> {
    let metadata = fs::symlink_metadata(path).unwrap();
    let contents = metadata.is_file().then(|| fs::read(path).unwrap());
    let times = (
        metadata.modified().unwrap(),
        metadata.ctime(),
        metadata.ctime_nsec(),
    );
    let mut lines = vec![format!(
        "{path:?} {contents:?} {} {times:?}",
        metadata.nlink()
    )];
    if metadata.is_dir() {
        lines.extend(
            names(path)
                .iter()
                .flat_map(|name| fingerprint(&path.join(name))),
        );
    }
    lines
}

pub fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

#[track_caller]
pub fn io_kind<T: std::fmt::Debug>(result: cohab::Result<T>) -> ErrorKind {
    match result {
        Err(Error::Io { cause, .. }) => cause.kind(),
        other => panic!("expected an I/O error, got {other:?}"),
    }
}

pub async fn changes(sandbox: &Sandbox) -> Vec<String> {
    let changes = sandbox.changes().await.unwrap().into_iter();
    changes
        .map(|change| format!("{} {} {}", change.kind, change.file_kind, change.path))
        .collect()
}
