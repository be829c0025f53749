//! Paths resolve as the kernel resolves them for a process whose root is the sandbox.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::sync::Arc;

use cohab::Error;
use cohab_tests::host;
use fastrand::Rng;
use rustix::fs::{CWD, Mode, OFlags, RenameFlags, ResolveFlags};
use rustix::io::Errno;

use crate::support::{Scene, names, tree};

fn random_path(rng: &mut Rng) -> String {
    let names = ["a", "a", "b", "b", "c", "c", "d", "..", "..", ".", ""];
    let mut path = String::from(["/", "", ""][rng.usize(..3)]);
    path += names[rng.usize(..names.len() - 1)];
    for _ in 0..rng.usize(..4) {
        path += "/";
        path += names[rng.usize(..names.len())];
    }
    path
}

/// Each file holds its own path, and each directory a file with a name of its own.
fn grow(rng: &mut Rng, root: &Path, at: &str) {
    fs::write(root.join(format!("{at}id-{}", at.replace('/', "-"))), "").unwrap();
    for name in ["a", "b", "c"] {
        let path = format!("{at}{name}");
        match rng.usize(..8) + at.len() {
            0..=5 => {
                fs::create_dir(root.join(&path)).unwrap();
                grow(rng, root, &format!("{path}/"));
            }
            _ if rng.usize(..3) == 0 => fs::write(root.join(&path), &path).unwrap(),
            _ => symlink(random_path(rng), root.join(&path)).unwrap(),
        }
    }
}

fn kernel_open(root: &Path, path: &str, flags: OFlags) -> io::Result<File> {
    let root = File::open(root)?;
    let mode = if flags.contains(OFlags::CREATE) {
        Mode::RWXU
    } else {
        Mode::empty()
    };
    loop {
        match rustix::fs::openat2(&root, path, flags, mode, ResolveFlags::IN_ROOT) {
            // A rename anywhere on the machine makes the kernel give up on `..`.
            Err(Errno::AGAIN) => {}
            opened => return Ok(opened?.into()),
        }
    }
}

fn as_guest_says(result: io::Result<String>) -> String {
    result.unwrap_or_else(|error| {
        let name = match Errno::from_io_error(&error).unwrap() {
            Errno::EXIST => "EEXIST",
            Errno::ISDIR => "EISDIR",
            Errno::LOOP => "ELOOP",
            Errno::NOENT => "ENOENT",
            Errno::NOTDIR => "ENOTDIR",
            other => panic!("unexpected {other}"),
        };
        name.into()
    })
}

fn kernel_read(root: &Path, path: &str) -> String {
    let mut text = String::new();
    let read =
        kernel_open(root, path, OFlags::RDONLY).and_then(|mut file| file.read_to_string(&mut text));
    as_guest_says(read.map(|_| text))
}

fn kernel_list(root: &Path, path: &str) -> String {
    as_guest_says(kernel_open(root, path, OFlags::DIRECTORY).map(|dir| {
        let entries = rustix::fs::Dir::new(dir).unwrap();
        let names = entries.map(|entry| entry.unwrap().file_name().to_str().unwrap().to_owned());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names.join(" ")
    }))
}

fn kernel_lstat(root: &Path, path: &str) -> String {
    let opened = kernel_open(root, path, OFlags::PATH | OFlags::NOFOLLOW);
    as_guest_says(
        opened
            .and_then(|file| file.metadata())
            .map(|metadata| match metadata {
                _ if metadata.is_dir() => "directory".into(),
                _ if metadata.is_symlink() => "symlink".into(),
                _ => format!("file {}", metadata.len()),
            }),
    )
}

fn all_paths(dir: &Path) -> Vec<String> {
    let below = |name: String| {
        let is_dir = dir.join(&name).symlink_metadata().unwrap().is_dir();
        let inside = if is_dir {
            all_paths(&dir.join(&name))
        } else {
            Vec::new()
        };
        let mut paths: Vec<_> = inside.iter().map(|path| format!("{name}/{path}")).collect();
        paths.push(name);
        paths
    };
    names(dir).into_iter().flat_map(below).collect()
}

#[tokio::test]
async fn random_paths_through_random_links_agree_with_the_kernel() {
    let mut found = 0;
    let seeds = std::env::var("COHAB_SEEDS").map_or(40_u64, |count| count.parse().unwrap());
    for seed in 0..seeds {
        // With a `tmp` of its own, the workspace is the whole tree.
        let (ours, theirs) = (tree(&["tmp/"]), tree(&["tmp/"]));
        let (ours, theirs) = (ours.path(), theirs.path());
        for root in [ours, theirs] {
            grow(&mut Rng::with_seed(seed), root, "");
        }
        let scene = Scene::of(host().sandbox().dir(ours)).await;
        let mut rng = Rng::with_seed(!seed);
        for _ in 0..250 {
            let path = random_path(&mut rng);
            let create = |flags| {
                let created = kernel_open(theirs, &path, OFlags::WRONLY | OFlags::CREATE | flags);
                as_guest_says(created.map(|_| "ok".into()))
            };
            let (call, expected) = match rng.u8(..14) {
                0..4 => (format!("read {path}"), kernel_read(theirs, &path)),
                4..8 => (format!("ls {path}"), kernel_list(theirs, &path)),
                8..12 => (format!("lstat {path}"), kernel_lstat(theirs, &path)),
                12 => (format!("open h {path} wc"), create(OFlags::empty())),
                _ => (format!("open h {path} wcx"), create(OFlags::EXCL)),
            };
            assert_eq!(scene.ask(&call).await, expected, "seed {seed}: {call}");
            found += usize::from(!expected.starts_with('E'));
        }
        assert_eq!(all_paths(ours), all_paths(theirs), "seed {seed}");
    }
    assert!(found > 2000, "only {found} paths led anywhere");
}

#[tokio::test]
async fn under_renames_a_path_gives_what_the_kernel_gives_before_or_after() {
    let root = tree(&[
        "secret",
        "away/secret",
        "work/secret",
        "work/a/secret",
        "work/a/b/secret",
        "work/dir/secret",
    ]);
    let work = root.path().join("work");
    symlink("..", work.join("up")).unwrap();
    fs::create_dir(root.path().join("away/b")).unwrap();
    let swaps = [("work/dir", "work/up"), ("work/a/b", "away/b")];
    let swaps = swaps.map(|(one, other)| (root.path().join(one), root.path().join(other)));
    let swap = move || {
        for (one, other) in &swaps {
            rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE).unwrap();
        }
    };
    let paths = [
        "dir/secret",
        "up/./secret",
        "dir/../secret",
        "a/b/secret",
        "a/b/../secret",
        "a/b/../../secret",
    ];
    let before = paths.map(|path| kernel_read(&work, path));
    swap();
    let after = paths.map(|path| kernel_read(&work, path));

    let scene = Scene::of(host().sandbox().dir(&work)).await;
    let alive = Arc::new(());
    let watched = Arc::downgrade(&alive);
    let swapper = std::thread::spawn(move || {
        while watched.strong_count() > 0 {
            swap();
        }
    });
    let (mut rounds, mut seen) = (0, [false; 2]);
    while rounds < 500 || seen != [true; 2] {
        rounds += 1;
        for ((path, before), after) in paths.iter().zip(&before).zip(&after) {
            let owner = match scene.view.read(path).await {
                Ok(bytes) => Ok(String::from_utf8(bytes).unwrap()),
                Err(Error::Io { cause, .. }) => Err(Errno::from_io_error(&cause).unwrap().into()),
                Err(other) => panic!("{other}"),
            };
            for got in [
                scene.ask(&format!("read {path}")).await,
                as_guest_says(owner),
            ] {
                assert!(got == *before || got == *after, "{path}: {got}");
                seen[usize::from(got == *after)] |= before != after;
            }
        }
    }
    drop(alive);
    swapper.join().unwrap();
}
