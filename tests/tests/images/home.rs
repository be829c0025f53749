//! A user's directory with a store in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use cohab_images::{Error, Image, Source, Store};
use serde_json::Value;
use tempfile::TempDir;

pub struct Home {
    directory: TempDir,
    pub store: Store,
}

impl Home {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::new(directory.path().join("store"));
        Self { directory, store }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn source(&self, value: &str) -> Source {
        Source::parse(value, &self.path("")).unwrap()
    }

    /// The same store, as another process would see it.
    pub fn reopened(&self) -> Store {
        Store::new(self.store.path())
    }

    pub async fn resolve(&self, value: &str) -> Result<Image, Error> {
        self.store.resolve(&self.source(value)).await
    }

    pub async fn import(&self, archive: impl AsRef<[u8]>) -> Result<Image, Error> {
        self.write("image.tar", archive);
        self.store.pull(&self.source("image.tar")).await
    }

    /// How many things a directory of the store holds.
    pub fn count(&self, area: &str) -> usize {
        fs::read_dir(self.store.path().join(area)).map_or(0, Iterator::count)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path("")).stdin(Stdio::null());
        command.env_clear().env("HOME", self.path(""));
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command.env("COHAB_STORE", self.store.path());
        command.env("REGISTRY_AUTH_FILE", self.path(".docker/config.json"));
        command
    }

    /// `cohab image ARGS`
    pub fn cohab(&self, args: &[&str]) -> Command {
        let mut command = self.command(cohab_tests::cohab_binary());
        command.arg("image").args(args);
        command
    }

    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&succeed(self.cohab(args).arg("--json"))).unwrap()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        succeed(self.command("sh").args(["-ec", script]))
    }

    /// Runs `script` in the image's layers, as the kernel mounts them for a user with no privilege.
    #[track_caller]
    pub fn in_overlay(&self, image: &Image, script: &str) -> String {
        // Links keep the options within the page that the kernel allows.
        let links = tempfile::tempdir_in(self.path("")).unwrap();
        let mut lower = String::from("../empty");
        for (number, layer) in image.layers().iter().enumerate() {
            std::os::unix::fs::symlink(layer, links.path().join(number.to_string())).unwrap();
            lower = format!("{number}:{lower}");
        }
        let script = format!(
            "mkdir -p empty merged; cd {}
             mount -t overlay -o userxattr,lowerdir={lower} overlay ../merged
             cd ../merged; {script}",
            links.path().display()
        );
        succeed(self.command("unshare").args(["-Urm", "sh", "-ec", &script]))
    }

    /// Every path in the mounted image, on one line.
    #[track_caller]
    pub fn paths(&self, image: &Image) -> String {
        let script = "find . -mindepth 1 -printf '%P\\n' | sort | xargs";
        self.in_overlay(image, script)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        // An image's directories may be closed to their owner.
        let mut open = Command::new("chmod");
        let _ = open.args(["-Rf", "u+rwX"]).arg(self.path("")).status();
    }
}

/// Returns the command's trimmed output.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (stdout, stderr) = texts(&output);
    assert!(output.status.success(), "{command:?}\n{stdout}\n{stderr}");
    stdout
}

/// Asserts that cohab fails, with each of `parts` in its message.
#[track_caller]
pub fn refused(command: &mut Command, parts: &[&str]) -> String {
    let output = command.output().unwrap();
    let (stdout, stderr) = texts(&output);
    assert_eq!(output.status.code(), Some(125), "{stdout}\n{stderr}");
    for part in parts {
        assert!(stderr.contains(part), "{part:?} is not in: {stderr}");
    }
    stderr
}

fn texts(output: &Output) -> (String, String) {
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    (text(&output.stdout), text(&output.stderr))
}

/// A process that is killed when the test ends.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Waits for something that must happen. The bound is only against a hang.
#[track_caller]
pub fn until(mut reached: impl FnMut() -> bool) {
    let started = Instant::now();
    while !reached() {
        assert!(started.elapsed() < Duration::from_secs(300));
        std::thread::sleep(Duration::from_millis(5));
    }
}
