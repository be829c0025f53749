//! What `Root::Host` shows of the machine. Everything else is never added, so needs no hiding.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::wire::Entry;

/// Shown read-only where they are directories, and copied where they are links.
const DIRECTORIES: &[&str] = &[
    "usr",
    "bin",
    "sbin",
    "lib",
    "lib32",
    "lib64",
    "libx32",
    "etc/alternatives",
    "etc/ca-certificates/extracted",
    "etc/crypto-policies",
    "etc/fonts",
    "etc/pki/ca-trust",
    "etc/pki/tls/certs",
    "etc/ssl/certs",
];
/// Java does not start without `/etc/java-VERSION`.
const JAVA: &str = "java";
const FILES: &[&str] = &[
    "etc/debian_version",
    "etc/ld.so.cache",
    "etc/localtime",
    "etc/os-release",
    "etc/protocols",
    "etc/services",
];
const GENERATED: &[(&str, &str)] = &[
    (
        "etc/passwd",
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
    ),
    ("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
    (
        "etc/nsswitch.conf",
        "passwd: files\ngroup: files\nhosts: files\n",
    ),
];

/// The machine's directories that `Root::Host` mounts read-only, at the same paths.
///
/// They are not part of the overlay, so `Jail::root` shows them empty.
pub fn host_directories() -> Vec<PathBuf> {
    let entries = fs::read_dir("/etc").into_iter().flatten().flatten();
    let java = entries.filter(|entry| {
        entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(JAVA.as_bytes())
    });
    (DIRECTORIES.iter().map(|path| Path::new("/").join(path)))
        .chain(java.map(|entry| entry.path()))
        .filter(|path| path.symlink_metadata().is_ok_and(|status| status.is_dir()))
        .collect()
}

pub fn generated(path: &str) -> &'static str {
    let file = GENERATED.iter().find(|(name, _)| *name == path);
    file.map_or("", |(_, contents)| contents)
}

/// The rest of the image.
pub fn entries() -> Vec<Entry> {
    let on_host = |path| Path::new("/").join(path);
    let links = DIRECTORIES.iter().filter_map(|&path| {
        let target = fs::read_link(on_host(path)).ok()?;
        Some(Entry::Link(path.into(), target.into_os_string().into_vec()))
    });
    let files = (FILES.iter())
        .filter_map(|&path| Some(Entry::File(path.into(), fs::read(on_host(path)).ok()?)));
    let generated = GENERATED
        .iter()
        .map(|&(path, contents)| Entry::File(path.into(), contents.into()));
    let directories = [
        ("root", 0o700),
        ("home", 0o755),
        ("run", 0o755),
        ("var/tmp", 0o1777),
    ]
    .map(|(path, mode)| Entry::Directory(path.into(), mode));
    links
        .chain(files)
        .chain(generated)
        .chain(directories)
        .collect()
}
