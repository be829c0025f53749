//! Builds the jail's tree of mounts, and makes it the root.
//!
//! The work is done in a tmpfs, which also holds the two generated layers. No command exists yet,
//! but the image is untrusted, so nothing in it is reached through a link.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::disk::Writable;
use crate::sys::{self, CWD, Context, Fd, Status, c, call, nr};
use crate::wire::{Entry, Failure, Overlay, Owner, Setup, Source};

type Result<T> = core::result::Result<T, Failure>;

const MS_RDONLY: usize = 1;
const MS_NOSUID: usize = 2;
const MS_NODEV: usize = 4;
const MS_NOEXEC: usize = 8;
const MS_REC: usize = 0x4000;
const MS_PRIVATE: usize = 0x4_0000;
const PLAIN: usize = MS_NOSUID | MS_NODEV;
const AT_RECURSIVE: usize = 0x8000;

const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

pub struct Tree {
    /// The overlay, with nothing mounted on it.
    pub overlay: Fd,
    pub writable: Vec<Writable>,
}

pub fn build(setup: &Setup, handles: &mut impl Iterator<Item = Fd>) -> Result<Tree> {
    mount("", "/", MS_REC | MS_PRIVATE, "").context("make the mounts private")?;

    // Take all that is needed from the host's tree before the tmpfs hides a part of it.
    let layers = (setup.layers.iter())
        .map(|layer| open_source(layer, 0, handles))
        .collect::<Result<Vec<_>>>()?;
    let storage = open_source(&setup.storage, 0, handles)?;
    let mounts = (setup.mounts.iter())
        .map(|mount| open_source(&mount.source, AT_RECURSIVE, handles))
        .collect::<Result<Vec<_>>>()?;
    let devices = (DEVICES.iter())
        .map(|name| clone_tree(CWD, format!("/dev/{name}").as_bytes(), 0))
        .collect::<sys::Result<Vec<_>>>()
        .context("open the host's /dev/null and its like")?;
    mount("tmpfs", "/dev", PLAIN, "mode=755").context("mount a tmpfs")?;
    chdir("/dev").context("enter the tmpfs")?;

    write_layers(setup).context("write the generated files")?;
    let upper = mount_overlay([&setup.upper, &setup.work], &layers, &storage)?;
    let overlay = clone_tree(CWD, b"root", 0).context("open the overlay")?;
    for owner in &setup.owners {
        set_owner(&overlay, owner).context(format!("set the owner of /{}", text(&owner.path)))?;
    }

    let root = sys::open(CWD, b"root", sys::O_PATH).context("open the overlay")?;
    let mut writable = Vec::from([Writable::new(upper, true)]);
    for (mount, tree) in setup.mounts.iter().zip(mounts) {
        restrict(&tree, mount.read_only)
            .and_then(|()| attach(&tree, &mount_point(&root, &mount.path)?))
            .context(format!("mount /{}", text(&mount.path)))?;
        if !mount.read_only {
            writable.push(Writable::new(tree, false));
        }
    }
    bind_read_only(b"above/.cohab", &root, b".cohab").context("mount /.cohab")?;
    mount_proc(&root).context("mount /proc")?;
    mount_point(&root, b"sys")
        .and_then(|_| mount("sysfs", "root/sys", PLAIN | MS_NOEXEC | MS_RDONLY, ""))
        .context("mount /sys")?;
    mount_dev(&root, &devices, setup.memory).context("mount /dev")?;
    pivot().context("change the root")?;
    Ok(Tree { overlay, writable })
}

/// Mounts an overlay with nothing generated in it, and returns its root.
pub fn overlay_alone(overlay: &Overlay, handles: &mut impl Iterator<Item = Fd>) -> Result<Fd> {
    if overlay.leave_root {
        crate::confine::set_ids(0, 0, &[]).context("change to the root user")?;
    }
    mount("", "/", MS_REC | MS_PRIVATE, "").context("make the mounts private")?;
    let layers = (overlay.layers.iter())
        .map(|layer| open_source(layer, 0, handles))
        .collect::<Result<Vec<_>>>()?;
    let storage = open_source(&overlay.storage, 0, handles)?;
    mount("tmpfs", "/dev", PLAIN, "mode=755")
        .and_then(|()| chdir("/dev"))
        .and_then(|()| mount_point_here(b"above").and(mount_point_here(b"below")))
        .context("mount a tmpfs")?;
    mount_overlay([&overlay.upper, &overlay.work], &layers, &storage)?;
    clone_tree(CWD, b"root", 0).context("open the overlay")
}

fn text(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into()
}

fn open_source(
    source: &Source,
    flags: usize,
    handles: &mut impl Iterator<Item = Fd>,
) -> Result<Fd> {
    match source {
        Source::Attached => handles.next().ok_or(sys::EINVAL).context("receive a mount"),
        Source::Path(path, major, minor, inode) => clone_tree(CWD, path, flags)
            .and_then(|tree| {
                let status = Status::of(tree.raw(), b"", 0)?;
                let same = status.device == [*major, *minor] && status.inode == *inode;
                same.then_some(tree).ok_or(sys::ESTALE)
            })
            .context(format!("open {}", text(path))),
    }
}

fn write_layers(setup: &Setup) -> sys::Result<()> {
    for (layer, entries) in [("below", &setup.below), ("above", &setup.above)] {
        let layer = mount_point_here(layer.as_bytes())?;
        for entry in entries {
            write_entry(&layer, entry)?;
        }
    }
    let programs = mount_point_here(b"above/.cohab/bin")?;
    if !setup.programs.is_empty() {
        let program = sys::open(CWD, b"/proc/self/exe", 0)?;
        let client = sys::open(CWD, b"above/.cohab/client", sys::O_WRONLY | sys::O_CREAT)?;
        while call!(nr::SENDFILE, client.raw(), program.raw(), 0, 1 << 20)? > 0 {}
        sys::chmod(CWD, b"above/.cohab/client", 0o755)?;
    }
    (setup.programs.iter()).try_for_each(|name| symlink(b"../client", programs.raw(), name))
}

fn write_entry(layer: &Fd, entry: &Entry) -> sys::Result<()> {
    let (Entry::Directory(path, _) | Entry::File(path, _) | Entry::Link(path, _)) = entry;
    let (parent, name) = split(path);
    let parent = mount_point(layer, parent)?;
    match entry {
        Entry::Directory(_, mode) => {
            mount_point(&parent, name)?;
            sys::chmod(parent.raw(), name, *mode)
        }
        Entry::File(_, contents) => write_file(parent.raw(), name, contents),
        Entry::Link(_, target) => symlink(target, parent.raw(), name),
    }
}

/// Mounts the overlay at `root`, and returns its upper directory.
fn mount_overlay([upper, work]: [&[u8]; 2], layers: &[Fd], storage: &Fd) -> Result<Fd> {
    let mut lower = String::from("above");
    for (index, layer) in layers.iter().enumerate().rev() {
        let name = format!("{index}");
        mount_point_here(name.as_bytes())
            .and_then(|point| attach(layer, &point))
            .context("mount a layer")?;
        lower = format!("{lower}:{name}");
    }
    let prepare = || {
        attach(storage, &mount_point_here(b"storage")?)?;
        // Links keep the directories' names out of the options, where they would need escaping.
        symlink(&[b"storage/", upper].concat(), CWD, b"upper")?;
        symlink(&[b"storage/", work].concat(), CWD, b"work")?;
        mount_point_here(b"root")?;
        sys::open(CWD, b"upper", sys::O_PATH)
    };
    let upper = prepare().context("open the upper directory")?;

    // Without `volatile`, the end of each jail would sync the host's whole filesystem. The option
    // leaves a marker that refuses the next mount, in case the machine crashed meanwhile.
    const AT_REMOVEDIR: usize = 0x200;
    let _ = call!(
        nr::UNLINKAT,
        CWD,
        c"work/work/incompat/volatile/dirty".as_ptr(),
        0
    );
    let _ = call!(
        nr::UNLINKAT,
        CWD,
        c"work/work/incompat/volatile".as_ptr(),
        AT_REMOVEDIR
    );
    let options = format!("lowerdir={lower}:below,upperdir=upper,workdir=work,userxattr,volatile");
    mount("overlay", "root", PLAIN, &options).context("mount the overlay")?;
    Ok(upper)
}

fn set_owner(overlay: &Fd, owner: &Owner) -> sys::Result<()> {
    let (parent, name) = split(&owner.path);
    let name = if name.is_empty() { b"." } else { name };
    let found = sys::resolve(overlay.raw(), parent, sys::RESOLVE_NO_SYMLINKS).and_then(|parent| {
        Ok((
            Status::of(parent.raw(), name, sys::AT_SYMLINK_NOFOLLOW)?,
            parent,
        ))
    });
    let (status, parent) = match found {
        Err(sys::ENOENT) => return Ok(()),
        found => found?,
    };
    if (status.uid, status.gid) == (owner.uid, owner.gid) {
        return Ok(());
    }
    sys::chown(parent.raw(), name, owner.uid, owner.gid)?;
    // Set the mode again, because a change of owner clears the set-id bits.
    if status.is_link() {
        Ok(())
    } else {
        sys::chmod(parent.raw(), name, owner.mode)
    }
}

fn mount_proc(root: &Fd) -> sys::Result<()> {
    mount_point(root, b"proc")?;
    mount("proc", "root/proc", PLAIN | MS_NOEXEC, "")?;
    // As in a container, any user may listen on any port.
    write_file(
        CWD,
        b"root/proc/sys/net/ipv4/ip_unprivileged_port_start",
        b"0",
    )?;
    // The rest of /proc can be written only by the machine's real root.
    bind_read_only(b"root/proc/sys", root, b"proc/sys")?;
    // This file would list the keys of the user who runs the host.
    write_file(CWD, b"empty", b"")?;
    match bind_read_only(b"empty", root, b"proc/keys") {
        Err(sys::ENOENT) => Ok(()),
        result => result,
    }
}

fn mount_dev(root: &Fd, devices: &[Fd], memory: Option<u64>) -> sys::Result<()> {
    mount_point(root, b"dev")?;
    mount(
        "tmpfs",
        "root/dev",
        PLAIN,
        "mode=755,size=256k,nr_inodes=256",
    )?;
    let dev = mount_point(root, b"dev")?;
    for (name, device) in DEVICES.iter().zip(devices) {
        // A read-only mount protects the host's device node, but still allows writes to the device.
        set_attributes(device, MS_RDONLY)?;
        attach(
            device,
            &sys::open(dev.raw(), name.as_bytes(), sys::O_CREAT)?,
        )?;
    }
    for (name, target) in DEVICE_LINKS {
        symlink(target.as_bytes(), dev.raw(), name.as_bytes())?;
    }
    mount_point(&dev, b"pts")?;
    let options = "newinstance,ptmxmode=666,mode=620,max=256";
    mount("devpts", "root/dev/pts", MS_NOSUID | MS_NOEXEC, options)?;
    mount_point(&dev, b"shm")?;
    // Half of the memory limit, so that a full /dev/shm leaves room for a command to empty it.
    let size = memory.map_or(String::new(), |bytes| {
        format!(",size={}", (bytes / 2).max(1))
    });
    mount(
        "tmpfs",
        "root/dev/shm",
        PLAIN,
        &format!("mode=1777,nr_inodes=65536{size}"),
    )
}

fn pivot() -> sys::Result<()> {
    const MNT_DETACH: usize = 2;
    chdir("root")?;
    call!(nr::PIVOT_ROOT, c".".as_ptr(), c".".as_ptr())?;
    call!(nr::UMOUNT2, c".".as_ptr(), MNT_DETACH)?;
    chdir("/")
}

/// A path's parent and last name.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(slash) => (&path[..slash], &path[slash + 1..]),
        None => (b".", path),
    }
}

/// Opens a directory, making it and its parents if they are missing. A link gives `ELOOP`.
fn mount_point(start: &Fd, path: &[u8]) -> sys::Result<Fd> {
    open_or_make(start.raw(), path)
}

fn mount_point_here(path: &[u8]) -> sys::Result<Fd> {
    open_or_make(CWD, path)
}

fn open_or_make(start: i32, path: &[u8]) -> sys::Result<Fd> {
    match sys::resolve(start, path, sys::RESOLVE_NO_SYMLINKS) {
        Err(sys::ENOENT) if path != b"." => {
            let (parent, name) = split(path);
            let parent = open_or_make(start, parent)?;
            match call!(nr::MKDIRAT, parent.raw(), c(name).as_ptr(), 0o755) {
                Ok(_) | Err(sys::EEXIST) => {
                    sys::resolve(parent.raw(), name, sys::RESOLVE_NO_SYMLINKS)
                }
                Err(errno) => Err(errno),
            }
        }
        result => result,
    }
}

fn write_file(parent: i32, path: &[u8], contents: &[u8]) -> sys::Result<()> {
    let flags = sys::O_WRONLY | sys::O_CREAT | sys::O_TRUNC | sys::O_NOFOLLOW;
    sys::write_all(sys::open(parent, path, flags)?.raw(), contents)
}

fn symlink(target: &[u8], parent: i32, name: &[u8]) -> sys::Result<()> {
    call!(nr::SYMLINKAT, c(target).as_ptr(), parent, c(name).as_ptr()).map(drop)
}

fn chdir(path: &str) -> sys::Result<()> {
    call!(nr::CHDIR, c(path.as_bytes()).as_ptr()).map(drop)
}

fn mount(kind: &str, path: &str, flags: usize, options: &str) -> sys::Result<()> {
    let [kind, path, options] = [kind, path, options].map(|text| c(text.as_bytes()));
    call!(
        nr::MOUNT,
        kind.as_ptr(),
        path.as_ptr(),
        kind.as_ptr(),
        flags,
        options.as_ptr()
    )
    .map(drop)
}

fn clone_tree(parent: i32, path: &[u8], flags: usize) -> sys::Result<Fd> {
    const OPEN_TREE_CLONE: usize = 1;
    let flags = flags | OPEN_TREE_CLONE | sys::O_CLOEXEC;
    call!(nr::OPEN_TREE, parent, c(path).as_ptr(), flags).map(Fd::own)
}

/// Applies to submounts too. The attributes have the same values as the `MS_` flags used here.
fn set_attributes(tree: &Fd, attributes: usize) -> sys::Result<()> {
    let change = [attributes, 0, 0, 0];
    let flags = sys::AT_EMPTY_PATH | AT_RECURSIVE;
    call!(
        nr::MOUNT_SETATTR,
        tree.raw(),
        c"".as_ptr(),
        flags,
        change.as_ptr(),
        32
    )
    .map(drop)
}

fn restrict(tree: &Fd, read_only: bool) -> sys::Result<()> {
    set_attributes(tree, if read_only { PLAIN | MS_RDONLY } else { PLAIN })
}

fn attach(tree: &Fd, point: &Fd) -> sys::Result<()> {
    const BOTH_PATHS_EMPTY: usize = 0x44;
    let empty = c"".as_ptr();
    call!(
        nr::MOVE_MOUNT,
        tree.raw(),
        empty,
        point.raw(),
        empty,
        BOTH_PATHS_EMPTY
    )
    .map(drop)
}

fn bind_read_only(source: &[u8], root: &Fd, path: &[u8]) -> sys::Result<()> {
    let point = sys::resolve(root.raw(), path, sys::RESOLVE_NO_SYMLINKS)?;
    let tree = clone_tree(CWD, source, 0)?;
    restrict(&tree, true)?;
    attach(&tree, &point)
}
