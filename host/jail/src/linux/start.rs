//! Turns a specification into a running init. All of it blocks, for a few milliseconds.

use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, PidfdFlags};
use rustix::thread::CpuSet;

use super::cgroup::{self, Cgroup};
use super::ids::Mapping;
use super::init_process::{ALL_NAMESPACES, InitProcess};
use super::sources::{self, Sources, Usage};
use super::wire::{self, Entry, Reply, Request, Setup};
use super::{advice, channel, host_image, seccomp, users};
use crate::error::{Context, StartError};
use crate::spec::{Ids, JailSpec, Root, User};

/// The kernel allows 500 layers in an overlay, and the jail adds two of its own.
const MAX_LAYERS: usize = 498;
/// The jail mounts its own things on these.
const RESERVED: [&str; 4] = ["proc", "sys", "dev", ".cohab"];
/// apt checks that its change of user took effect, which it cannot with one id.
const APT_SETTING: (&str, &str) = (
    "etc/apt/apt.conf.d/00cohab",
    "APT::Sandbox::User \"root\";\n",
);

type Result<T> = std::result::Result<T, StartError>;

pub struct Started {
    pub init: InitProcess,
    pub control: OwnedFd,
    pub overlay: OwnedFd,
    pub cgroup: Option<Cgroup>,
    pub mapping: Mapping,
    pub user: User,
}

pub fn start(spec: &JailSpec) -> Result<Started> {
    check(spec)?;
    let user = default_user(spec)?;
    let (init, control) = InitProcess::spawn(ALL_NAMESPACES)
        .context(advice::CREATE_NAMESPACES)
        .map_err(advice::explain)?;
    match set_up(spec, &user, init.pid, &control) {
        Ok((overlay, cgroup, mapping)) => Ok(Started {
            init,
            control,
            overlay,
            cgroup,
            mapping,
            user,
        }),
        Err(error) => {
            // Wait for the init to end, since the caller may remove the directories once this
            // returns.
            init.end();
            Err(advice::explain(error))
        }
    }
}

fn set_up(
    spec: &JailSpec,
    user: &User,
    init: i32,
    control: &OwnedFd,
) -> Result<(OwnedFd, Option<Cgroup>, Mapping)> {
    let mapping = Mapping::apply(init, user, spec.single_id)?;
    let landlock_abi = advice::landlock_abi();
    if landlock_abi < 2 && spec.require_landlock {
        return Err(advice::no_landlock());
    }
    let cgroup = cgroup::delegated().map(|parent| {
        Cgroup::create(&parent, &spec.limits, init)
            .context(format!("make a cgroup in {}", parent.display()))
    });
    let cgroup = cgroup.transpose()?;
    // If the machine runs out of memory, commands should die before the host. This is only a
    // preference, and a host that is already more expendable may not lower it.
    let _ = fs::write(format!("/proc/{init}/oom_score_adj"), "500");
    let pinned = spec
        .limits
        .cpus
        .map(|cpus| pin(init, cpus))
        .transpose()
        .context("limit the processors")?;

    let mut sources = Sources::new(mapping, init);
    let layers = layers(spec)
        .iter()
        .map(|layer| sources.open(layer, Usage::Private))
        .collect::<Result<_>>()?;
    let storage = sources.open(storage(spec)?, Usage::Private)?;
    let mounts = mounts(spec, &mut sources)?;
    let key = random_key()?;
    let name = |path: &Path| path.file_name().unwrap_or_default().as_bytes().to_vec();
    let setup = Setup {
        layers,
        storage,
        upper: name(&spec.upper),
        work: name(&spec.work),
        below: below(spec, &mounts, mapping.kind),
        above: above(spec)?,
        mounts,
        owners: owners(spec, &mapping)?,
        programs: spec
            .programs
            .iter()
            .map(|name| name.clone().into())
            .collect(),
        hostname: spec.hostname.clone().into(),
        leave_root: mapping.kind == Ids::Range,
        landlock_abi,
        page_size: rustix::param::page_size() as u64,
        filter: seccomp::filter(&seccomp::Options {
            single_id: mapping.kind == Ids::Single,
            pinned: pinned == Some(true),
            key,
        }),
        key,
        memory: spec.limits.memory,
        processes: spec.limits.processes,
        disk: spec.limits.disk,
    };
    let host = rustix::process::pidfd_open(rustix::process::getpid(), PidfdFlags::empty())
        .context("open a pidfd")?;
    let handles = [host].into_iter().chain(sources.handles).collect();
    match channel::exchange(control, &Request::Setup(setup.into()), handles)
        .context("reach the init")?
    {
        (Reply::SetupFailed(failure), _) => Err(setup_error(failure)),
        (_, overlay) => Ok((
            channel::expected(overlay).context("receive the overlay")?,
            cgroup,
            mapping,
        )),
    }
}

fn setup_error(wire::Failure { action, errno }: wire::Failure) -> StartError {
    if action.starts_with("mount /") && [libc::ELOOP, libc::ENOTDIR].contains(&errno.cast_signed())
    {
        return StartError::Invalid(format!(
            "cannot {action}: that path passes through a link or a file"
        ));
    }
    StartError::Io {
        action,
        error: channel::os_error(errno),
    }
}

fn check(spec: &JailSpec) -> Result<()> {
    let invalid = |message| Err(StartError::Invalid(message));
    if layers(spec).len() > MAX_LAYERS {
        return invalid(format!("an image may have at most {MAX_LAYERS} layers"));
    }
    let name = &spec.hostname;
    if !(1..=64).contains(&name.len())
        || !name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    {
        return invalid(format!("{name:.80?} is not a host name"));
    }
    for (index, name) in spec.programs.iter().enumerate() {
        if matches!(&**name, "" | "." | "..") || name.len() > 255 || name.contains(['/', '\0']) {
            return invalid(format!("the program name {name:?} is not a file name"));
        }
        if spec.programs[..index].contains(name) {
            return invalid(format!("the program name {name:?} is given twice"));
        }
    }
    if spec.limits.cpus == Some(0) {
        return invalid("a jail needs at least one processor".into());
    }
    Ok(())
}

fn layers(spec: &JailSpec) -> &[std::path::PathBuf] {
    match &spec.root {
        Root::Layers(layers) | Root::OverHost(layers) => layers,
        Root::Host => &[],
    }
}

fn storage(spec: &JailSpec) -> Result<&Path> {
    match spec.upper.parent() {
        Some(parent) if spec.work.parent() == Some(parent) && spec.upper != spec.work => {
            Ok(if parent.as_os_str().is_empty() {
                Path::new(".")
            } else {
                parent
            })
        }
        _ => Err(StartError::Invalid(
            "the upper and work directories must be siblings".into(),
        )),
    }
}

/// The ids must be mapped before the overlay exists, so this looks through the layers itself.
fn default_user(spec: &JailSpec) -> Result<User> {
    let Some(name) = &spec.user else {
        return Ok(User::root());
    };
    let read = |path| {
        let mut top_down = layers(spec).iter().chain([&spec.upper]).rev();
        let found = top_down
            .find_map(|layer| users::read(sources::open_directory(layer).ok()?.as_fd(), path).ok());
        found.unwrap_or_else(|| {
            if spec.root.has_host() {
                host_image::generated(path)
            } else {
                ""
            }
            .into()
        })
    };
    users::find(name, &read("etc/passwd"), &read("etc/group"))
        .ok_or_else(|| StartError::Invalid(format!("the image has no user or group {name:?}")))
}

/// A path in the jail, as the init wants it: relative to the root, and with no `..`.
fn relative(path: &Path) -> Result<Vec<u8>> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) if !name.as_bytes().contains(&0) => names.push(name.as_bytes()),
            Component::RootDir | Component::CurDir => {}
            _ => {
                return Err(StartError::Invalid(format!(
                    "the path {path:?} may not hold `..` or NUL"
                )));
            }
        }
    }
    Ok(names.join(&b'/'))
}

fn mounts(spec: &JailSpec, sources: &mut Sources) -> Result<Vec<wire::Mount>> {
    let mut mounts = Vec::new();
    if spec.root.has_host() {
        for path in host_image::host_directories() {
            let source = sources.open(&path, Usage::System)?;
            mounts.push(wire::Mount {
                source,
                path: relative(&path)?,
                read_only: true,
            });
        }
    }
    let mut parents_first: Vec<_> = spec.mounts.iter().collect();
    parents_first.sort_by_key(|mount| &mount.path);
    for mount in parents_first {
        let (path, read_only) = (relative(&mount.path)?, mount.read_only);
        let top = path.split(|&byte| byte == b'/').next().unwrap_or_default();
        if !mount.path.is_absolute()
            || top.is_empty()
            || RESERVED.iter().any(|name| name.as_bytes() == top)
        {
            return Err(StartError::Invalid(format!(
                "cannot mount at {:?}: the path must be absolute, and not /, /proc, /sys, /dev or /.cohab",
                mount.path
            )));
        }
        let source = sources.add(mount.directory.as_fd(), Usage::Mount { read_only })?;
        mounts.push(wire::Mount {
            source,
            path,
            read_only,
        });
    }
    Ok(mounts)
}

/// The layer below the image. Mount points go here, so that they change neither the image's
/// directories nor the upper one.
fn below(spec: &JailSpec, mounts: &[wire::Mount], ids: Ids) -> Vec<Entry> {
    let mut entries = if spec.root.has_host() {
        host_image::entries()
    } else {
        Vec::new()
    };
    entries.extend(
        mounts
            .iter()
            .map(|mount| Entry::Directory(mount.path.clone(), 0o755)),
    );
    // Put these first, so that the other entries' modes override theirs.
    let directories = spec
        .directories
        .iter()
        .filter_map(|path| relative(path).ok());
    let directories = directories.filter(|path| !path.is_empty());
    entries.splice(..0, directories.map(|path| Entry::Directory(path, 0o755)));
    entries.push(Entry::Directory("tmp".into(), 0o1777));
    if ids == Ids::Single
        && layers(spec)
            .iter()
            .any(|layer| layer.join("etc/apt").symlink_metadata().is_ok())
    {
        entries.push(Entry::File(APT_SETTING.0.into(), APT_SETTING.1.into()));
    }
    entries
}

fn above(spec: &JailSpec) -> Result<Vec<Entry>> {
    let name = &spec.hostname;
    let hosts = format!(
        "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.0.1\t{name}\n"
    );
    let mut entries = Vec::from(RESERVED.map(|name| Entry::Directory(name.into(), 0o755)));
    entries.push(Entry::File("etc/hosts".into(), hosts.into()));
    entries.push(Entry::File(
        "etc/hostname".into(),
        format!("{name}\n").into(),
    ));
    for (path, contents) in &spec.files {
        entries.push(Entry::File(relative(path)?, contents.clone()));
    }
    Ok(entries)
}

fn owners(spec: &JailSpec, mapping: &Mapping) -> Result<Vec<wire::Owner>> {
    let mapped = spec
        .owners
        .iter()
        .filter(|owner| mapping.kind != Ids::Single && mapping.contains(owner.uid, owner.gid));
    mapped
        .map(|owner| {
            Ok(wire::Owner {
                path: relative(&owner.path)?,
                uid: owner.uid,
                gid: owner.gid,
                mode: owner.mode,
            })
        })
        .collect()
}

/// Keeps the init, and so its commands, to `count` processors, and says whether that leaves any out.
/// Successive jails get different ones.
fn pin(init: i32, count: u32) -> rustix::io::Result<bool> {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let allowed: Vec<_> = (0..CpuSet::MAX_CPU)
        .filter(|&cpu| allowed.is_set(cpu))
        .collect();
    let count = count as usize;
    if count >= allowed.len() {
        return Ok(false);
    }
    let first = NEXT
        .fetch_add(count, Ordering::Relaxed)
        .wrapping_add(std::process::id() as usize)
        % allowed.len();
    let mut chosen = CpuSet::new();
    allowed
        .iter()
        .cycle()
        .skip(first)
        .take(count)
        .for_each(|&cpu| chosen.set(cpu));
    rustix::thread::sched_setaffinity(Pid::from_raw(init), &chosen)?;
    Ok(true)
}

fn random_key() -> Result<u64> {
    let mut key = 0u64;
    // SAFETY: the buffer is the eight bytes of `key`.
    match unsafe { libc::getrandom((&raw mut key).cast(), 8, 0) } {
        8 => Ok(key),
        _ => Err(std::io::Error::last_os_error()).context("get random bytes"),
    }
}
