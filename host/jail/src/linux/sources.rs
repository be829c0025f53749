//! Hands the host's directories to the init.
//!
//! For an ordinary user the init opens each one itself. Root's jail has other ids, so root makes
//! idmapped mounts, through which the files on disk keep their plain ids.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, Stat};
use rustix::mount::OpenTreeFlags;

use super::ids::{self, Mapping};
use super::init_process::{InitProcess, USER_NAMESPACE};
use super::wire::Source;
use crate::error::{Context, StartError};
use crate::spec::Ids;

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// A layer, or the jail's own storage. An id on disk is the same id inside.
    Private,
    /// A mount. Its owner is the jail's default user.
    Mount { read_only: bool },
    /// A directory of the machine's. Commands can read only what every user can.
    System,
}

pub struct Sources {
    mapping: Mapping,
    init: i32,
    /// User namespaces for idmapped mounts, by the directory's owner. `None` is the jail's own.
    namespaces: HashMap<Option<(u32, u32)>, File>,
    /// What the init needs for each `Source::Attached`, in order.
    pub handles: Vec<OwnedFd>,
}

impl Sources {
    pub fn new(mapping: Mapping, init: i32) -> Self {
        Self {
            mapping,
            init,
            namespaces: HashMap::new(),
            handles: Vec::new(),
        }
    }

    pub fn open(&mut self, path: &Path, usage: Usage) -> Result<Source, StartError> {
        self.add(open_directory(path)?.as_fd(), usage)
    }

    pub fn add(&mut self, directory: BorrowedFd, usage: Usage) -> Result<Source, StartError> {
        let status = rustix::fs::fstat(directory).context("inspect a directory")?;
        let path = fs::read_link(format!("/proc/self/fd/{}", directory.as_raw_fd()))
            .context("read /proc/self/fd")?;
        if self.mapping.kind != Ids::Range || usage == Usage::System {
            let (major, minor) = (
                rustix::fs::major(status.st_dev),
                rustix::fs::minor(status.st_dev),
            );
            return Ok(Source::Path(
                path.into_os_string().into_vec(),
                major,
                minor,
                status.st_ino,
            ));
        }
        let mut flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH;
        flags.set(OpenTreeFlags::AT_RECURSIVE, usage != Usage::Private);
        let tree = match rustix::mount::open_tree(directory, "", flags) {
            Err(rustix::io::Errno::PERM) => Err(StartError::Forbidden {
                cause: "cohab runs as root without CAP_SYS_ADMIN, which it needs to give the jail other ids".into(),
                fix: "Run it as an ordinary user, or give it that capability".into(),
            }),
            result => result.context(format!("open {}", path.display())),
        }?;
        let namespace = self
            .namespace(usage, &status)
            .context("make a user namespace for a mount")?;
        match set_up(&tree, Some(namespace)) {
            // Fall back to an unmapped mount, where commands can still read world-readable files.
            Err(_) if usage == (Usage::Mount { read_only: true }) => {
                set_up(&tree, None).context("prepare a mount")
            }
            result => result.map_err(|error| not_idmapped(path, &error)),
        }?;
        self.handles.push(tree);
        Ok(Source::Attached)
    }

    fn namespace(&mut self, usage: Usage, status: &Stat) -> io::Result<&File> {
        let open = |pid| File::open(format!("/proc/{pid}/ns/user"));
        let owner = (status.st_uid, status.st_gid);
        // A directory that root owns needs no map of its own if the default user is root. Other
        // users' files in it then stay writable.
        let is_plain =
            usage == Usage::Private || (owner == (0, 0) && self.mapping.default_is_root());
        let owner = (!is_plain).then_some(owner);
        let place = match self.namespaces.entry(owner) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(place) => place,
        };
        let Some((uid, gid)) = owner else {
            return Ok(place.insert(open(self.init)?));
        };
        // Making a namespace takes a process, but an open handle keeps it alive afterwards.
        let (holder, _socket) = InitProcess::spawn(USER_NAMESPACE)?;
        let Mapping { users, groups, .. } = self.mapping;
        ids::write_maps(holder.pid, &users.mount_text(uid), &groups.mount_text(gid))?;
        let namespace = open(holder.pid)?;
        holder.end();
        Ok(place.insert(namespace))
    }
}

pub fn open_directory(path: &Path) -> Result<OwnedFd, StartError> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).context(format!("open {}", path.display()))
}

/// Maps a detached mount's ids, and keeps what is mounted on it from spreading to the host.
fn set_up(tree: &OwnedFd, namespace: Option<&File>) -> io::Result<()> {
    let attributes = libc::mount_attr {
        attr_set: namespace.map_or(0, |_| libc::MOUNT_ATTR_IDMAP),
        attr_clr: 0,
        propagation: libc::MS_PRIVATE,
        userns_fd: namespace.map_or(0, |file| file.as_raw_fd() as u64),
    };
    let flags = libc::AT_EMPTY_PATH | libc::AT_RECURSIVE;
    let size = size_of_val(&attributes);
    // SAFETY: the path and the attributes are valid, and the size is theirs.
    match unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            tree.as_raw_fd(),
            c"".as_ptr(),
            flags,
            &attributes,
            size,
        )
    } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn not_idmapped(path: PathBuf, error: &io::Error) -> StartError {
    StartError::Forbidden {
        cause: format!(
            "cohab runs as root, and cannot make an idmapped mount of {}: {error}",
            path.display()
        ),
        fix: "Run it as an ordinary user, or move that directory to ext4, XFS or Btrfs".into(),
    }
}
