//! A user's directory, and the real binary run inside it.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Only a bound on a hang: the first test to use a program compiles it.
const PATIENCE: Duration = Duration::from_secs(600);

pub struct Project {
    root: TempDir,
}

impl Project {
    pub fn new() -> Self {
        let project = Self {
            root: tempfile::tempdir().unwrap(),
        };
        fs::create_dir(project.path("")).unwrap();
        fs::create_dir(project.temporary()).unwrap();
        project
    }

    pub fn with_team(team: &str) -> Self {
        let project = Self::new();
        project.write("team.toml", team);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("mon projet é").join(name)
    }

    /// Where its images are kept.
    pub fn store(&self) -> PathBuf {
        self.root.path().join("store")
    }

    fn temporary(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_wat(&self, name: &str, text: &str) {
        self.write(name, wat::parse_str(text).unwrap());
    }

    /// Adds `probe.wasm`, an agent that does what its messages say.
    pub fn add_probe(&self) {
        std::os::unix::fs::symlink(cohab_tests::guest("probe"), self.path("probe.wasm")).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        let text = self.read(name);
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Whether any workspace still holds a file of this name.
    pub fn has_left(&self, name: &str) -> bool {
        fn holds(dir: &Path, name: &str) -> bool {
            let mut entries = fs::read_dir(dir).into_iter().flatten().flatten();
            entries.any(|entry| entry.file_name() == name || holds(&entry.path(), name))
        }
        holds(&self.temporary(), name)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        self.prepare(Command::new(cohab_tests::cohab_binary()), args)
    }

    /// The command, after a shell line that runs in user and mount namespaces of its own.
    pub fn command_after(&self, setup: &str, args: &[&str]) -> Command {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--mount", "bash", "-c"]);
        command.arg(format!(r#"{setup} && exec "$0" "$@""#));
        command.arg(cohab_tests::cohab_binary());
        self.prepare(command, args)
    }

    fn prepare(&self, mut command: Command, args: &[&str]) -> Command {
        command
            .args(args)
            .current_dir(self.path(""))
            .env("COHAB_STORE", self.store())
            .env("TMPDIR", self.temporary());
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Running::start(&mut self.command(args)).finish()
    }

    pub fn run_with_input(&self, args: &[&str], input: &[u8]) -> Ran {
        let mut running = Running::start(self.command(args).stdin(Stdio::piped()));
        let (mut stdin, input) = (running.0.stdin.take().unwrap(), input.to_vec());
        std::thread::spawn(move || stdin.write_all(&input));
        running.finish()
    }

    pub fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(args))
    }

    /// Runs `team.toml`, and returns what `--json` printed.
    #[track_caller]
    pub fn run_team(&self, code: i32) -> Value {
        self.run(&["run", "team.toml", "--json"]).exits(code).json()
    }
}

/// Killed if the test ends first.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    /// Waits for something that the command does before it ends.
    #[track_caller]
    pub fn until(&mut self, reached: impl Fn() -> bool) {
        let started = Instant::now();
        while !reached() {
            assert_eq!(
                self.0.try_wait().unwrap(),
                None,
                "{}",
                drain(self.0.stderr.take()).text()
            );
            assert!(started.elapsed() < PATIENCE);
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn finish(mut self) -> Ran {
        let (stdout, stderr) = (drain(self.0.stdout.take()), drain(self.0.stderr.take()));
        let started = Instant::now();
        let status = loop {
            if let Some(status) = self.0.try_wait().unwrap() {
                break status;
            }
            assert!(started.elapsed() < PATIENCE, "cohab hangs");
            std::thread::sleep(Duration::from_millis(2));
        };
        let ran = Ran(Output {
            status,
            stdout: stdout.bytes(),
            stderr: stderr.bytes(),
        });
        assert!(
            !ran.stderr().contains("panicked at host"),
            "{}",
            ran.stderr()
        );
        ran
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

struct Draining(std::thread::JoinHandle<Vec<u8>>);

fn drain(pipe: Option<impl Read + Send + 'static>) -> Draining {
    Draining(std::thread::spawn(|| {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            pipe.read_to_end(&mut bytes).unwrap();
        }
        bytes
    }))
}

impl Draining {
    fn bytes(self) -> Vec<u8> {
        self.0.join().unwrap()
    }

    fn text(self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}

pub struct Ran(pub Output);

impl Ran {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.0.stdout).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.0.stdout).unwrap()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let (stdout, stderr) = (self.stdout(), self.stderr());
        assert_eq!(
            self.0.status.code(),
            Some(code),
            "stdout: {stdout}\nstderr: {stderr}"
        );
        self
    }

    /// Asserts that stderr holds each of `parts`.
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        let stderr = self.stderr();
        for part in parts {
            assert!(stderr.contains(part), "{part:?} is not in: {stderr}");
        }
        self
    }

    /// Asserts that it was refused with exit code 125 and no output.
    #[track_caller]
    pub fn refuses(self, parts: &[&str]) {
        assert_eq!(self.exits(125).says(parts).stdout(), "");
    }
}
