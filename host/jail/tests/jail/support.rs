use std::fs::{self, File};
use std::io::Read;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cohab_jail::{Child, Command, Exit, Jail, JailSpec, Mount, Root, Stdio};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::unix::pipe;

/// A directory that is removed on drop, whatever a jail left in it.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap().keep())
    }

    pub fn directory(&self, name: &str) -> PathBuf {
        let path = self.0.join(name);
        fs::create_dir_all(&path).unwrap();
        path
    }

    pub fn write(&self, name: &str, contents: &str) {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn spec(&self, root: Root) -> JailSpec {
        JailSpec::new(root, self.directory("upper"), self.directory("work"))
    }

    /// A jail of the named layers, with the machine's programs mounted on them.
    pub fn layered(&self, layers: &[&str]) -> JailSpec {
        let base = self.directory("base");
        let mut mounts = Vec::new();
        for name in ["usr", "bin", "lib", "lib64"] {
            let path = Path::new("/").join(name);
            match fs::read_link(&path) {
                Ok(target) => drop(std::os::unix::fs::symlink(target, base.join(name))),
                Err(_) if path.exists() => mounts.push(mount(&path, &path, true)),
                Err(_) => {}
            }
        }
        let layers = [base]
            .into_iter()
            .chain(layers.iter().map(|name| self.directory(name)));
        let mut spec = self.spec(Root::Layers(layers.collect()));
        spec.mounts = mounts;
        spec
    }
}

impl Deref for Scratch {
    type Target = Path;
    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if fs::remove_dir_all(&self.0).is_err() {
            let _ = cohab_jail::reclaim_blocking(&self.0);
            let script = r#"chmod -R u+rwx "$0"; rm -rf "$0""#;
            let _ = std::process::Command::new("sh")
                .args(["-c", script])
                .arg(&self.0)
                .status();
        }
    }
}

pub fn mount(host: impl AsRef<Path>, path: impl Into<PathBuf>, read_only: bool) -> Mount {
    Mount {
        directory: File::open(host).unwrap().into(),
        path: path.into(),
        read_only,
    }
}

pub struct Fixture {
    pub jail: Jail,
    pub scratch: Scratch,
}

impl Deref for Fixture {
    type Target = Jail;
    fn deref(&self) -> &Jail {
        &self.jail
    }
}

pub async fn start(describe: impl FnOnce(&Scratch) -> JailSpec) -> Fixture {
    let scratch = Scratch::new();
    let jail = Jail::start(describe(&scratch))
        .await
        .unwrap_or_else(|error| panic!("{error}"));
    Fixture { jail, scratch }
}

pub async fn host_with(change: impl FnOnce(&mut JailSpec, &Scratch)) -> Fixture {
    start(|scratch| {
        let mut spec = scratch.spec(Root::Host);
        change(&mut spec, scratch);
        spec
    })
    .await
}

pub async fn host() -> Fixture {
    host_with(|_, _| {}).await
}

pub fn debian() -> PathBuf {
    let images = std::env::var_os("COHAB_TEST_IMAGES");
    Path::new(&images.expect("`make test-rust` builds the test images")).join("debian")
}

pub fn sh(script: &str) -> Command {
    let mut command = Command::new("sh").args(["-c", script]);
    command.env.push((
        "PATH".into(),
        "/.cohab/bin:/usr/sbin:/usr/bin:/sbin:/bin".into(),
    ));
    command
}

pub fn python(script: &str) -> Command {
    Command::new("/usr/bin/python3").args(["-uc", script])
}

/// Starts a command, and returns what it writes to either output.
pub async fn spawn(jail: &Jail, mut command: Command) -> (Child, Lines) {
    let (reader, writer) = std::io::pipe().unwrap();
    let null = File::open("/dev/null").unwrap();
    command.stdio = Stdio::Descriptors([
        null.into(),
        writer.try_clone().unwrap().into(),
        writer.into(),
    ]);
    let child = jail.spawn(command).await.unwrap();
    (
        child,
        Lines(BufReader::new(
            pipe::Receiver::from_owned_fd(reader.into()).unwrap(),
        )),
    )
}

pub struct Lines(BufReader<pipe::Receiver>);

impl Lines {
    pub async fn next(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).await.unwrap();
        line.trim_end().into()
    }

    pub async fn rest(mut self) -> String {
        let mut text = String::new();
        tokio::io::AsyncReadExt::read_to_string(&mut self.0, &mut text)
            .await
            .unwrap();
        text.trim_end().into()
    }
}

pub async fn run(jail: &Jail, command: Command) -> (Exit, String) {
    let (child, lines) = spawn(jail, command).await;
    let output = lines.rest().await;
    (child.wait().await, output)
}

/// The output of a command that must succeed.
pub async fn output(jail: &Jail, command: Command) -> String {
    let (exit, output) = run(jail, command).await;
    assert_eq!(exit, Exit::Code(0), "{output}");
    output
}

pub async fn shell(jail: &Jail, script: &str) -> String {
    output(jail, sh(script)).await
}

pub fn read_through(jail: &Jail, path: &str) -> std::io::Result<String> {
    let file = rustix::fs::openat(jail.root(), path, rustix::fs::OFlags::CLOEXEC, 0.into())?;
    let mut text = String::new();
    File::from(file).read_to_string(&mut text)?;
    Ok(text)
}

/// Runs `script` in new user and mount namespaces, then an ignored test there as an ordinary user.
pub fn run_in_namespaces(script: &str, test: &str) -> String {
    let script = format!(r#"{script}; exec unshare --map-user=5 --map-group=5 "$0" "$@""#);
    let output = std::process::Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec", &script])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", test])
        .output()
        .unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Waits for a condition. The bound is only there to end a failing test.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(300), waiting)
        .await
        .unwrap();
}
