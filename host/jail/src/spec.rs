//! What a jail is made from.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

/// The directory in a jail that holds [`JailSpec::programs`]. Put it at the front of `PATH`.
pub const PROGRAMS_DIR: &str = "/.cohab/bin";

/// Everything that `Jail::start` needs.
///
/// ```
/// use cohab_jail::{JailSpec, Root};
///
/// let mut spec = JailSpec::new(Root::Host, "box/upper".into(), "box/work".into());
/// spec.files.push(("/etc/motd".into(), b"Welcome\n".to_vec()));
/// assert_eq!(spec.hostname, "sandbox");
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct JailSpec {
    /// The files that the jail starts with.
    pub root: Root,
    /// Receives the jail's changes. Its mode is the mode of `/`.
    pub upper: PathBuf,
    /// The overlay's scratch directory. It has the same parent as `upper`.
    pub work: PathBuf,
    /// Directories of the host to show.
    pub mounts: Vec<Mount>,
    /// Files to lay over the image. They are not in `upper` unless a command changes them, and
    /// those below `/.cohab` cannot be changed. `/etc/hosts` and `/etc/hostname` are added.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Directories to provide where the image has nothing of that name.
    pub directories: Vec<PathBuf>,
    /// Owners to set at the start, if the jail has a range of ids. Each file whose owner differs
    /// is copied to `upper`.
    pub owners: Vec<Ownership>,
    /// The host name, which resolves to loopback.
    pub hostname: String,
    /// Names for [`PROGRAMS_DIR`]. Running one sends the host a `Call`.
    pub programs: Vec<String>,
    /// The user of commands that name none, as `USER[:GROUP]`. It is root by default.
    pub user: Option<String>,
    /// What all the commands together may use.
    pub limits: Limits,
    /// Whether to refuse a kernel without Landlock ABI 2, where commands can read each other's
    /// variables and memory. It is true by default.
    pub require_landlock: bool,
    /// Whether an ordinary user maps one id even if `newuidmap` could map more.
    pub single_id: bool,
}

impl JailSpec {
    /// A jail with no mounts and no limits.
    pub fn new(root: Root, upper: PathBuf, work: PathBuf) -> Self {
        Self {
            root,
            upper,
            work,
            mounts: Vec::new(),
            files: Vec::new(),
            directories: Vec::new(),
            owners: Vec::new(),
            hostname: "sandbox".into(),
            programs: Vec::new(),
            user: None,
            limits: Limits::default(),
            require_landlock: true,
            single_id: false,
        }
    }
}

/// The read-only files of a jail.
///
/// ```
/// let root = cohab_jail::Root::Layers(vec!["debian".into(), "python".into()]);
/// assert_ne!(root, cohab_jail::Root::Host);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Root {
    /// The layers of an overlay, lowest first. Whiteouts are 0:0 character devices, and opaque
    /// directories have the attribute `user.overlay.opaque`.
    Layers(Vec<PathBuf>),
    /// The machine's own programs and libraries, and the little of `/etc` that they need.
    Host,
    /// Layers over those of [`Root::Host`].
    OverHost(Vec<PathBuf>),
}

impl Root {
    /// Whether the machine's own programs are part of it.
    pub fn has_host(&self) -> bool {
        !matches!(self, Self::Layers(_))
    }
}

/// A directory of the host, shown in a jail.
///
/// ```
/// let directory = std::fs::File::open(".")?.into();
/// let mount = cohab_jail::Mount { directory, path: "/src".into(), read_only: true };
/// assert!(mount.path.is_absolute());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct Mount {
    /// A handle on the directory.
    pub directory: OwnedFd,
    /// Where it appears. The path is absolute, and may not pass through a link.
    pub path: PathBuf,
    /// Whether writes are refused, in its submounts too.
    pub read_only: bool,
}

/// The owner and mode that a file of the image should have.
///
/// ```
/// let home = cohab_jail::Ownership { path: "home/ada".into(), uid: 1000, gid: 1000, mode: 0o750 };
/// assert!(home.path.is_relative());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ownership {
    /// Relative to the root.
    pub path: PathBuf,
    /// The user's id in the jail.
    pub uid: u32,
    /// The group's id in the jail.
    pub gid: u32,
    /// The permission and set-id bits.
    pub mode: u32,
}

/// What all the commands of a jail together may use. `None` is no limit.
///
/// ```
/// let limits = cohab_jail::Limits { memory: Some(2 << 30), ..Default::default() };
/// assert_eq!(limits.disk, None);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of resident memory, not counting pages of files, which the kernel can drop.
    pub memory: Option<u64>,
    /// Processes and threads.
    pub processes: Option<u32>,
    /// Processors.
    pub cpus: Option<u32>,
    /// Bytes in the upper directory and in changed files of writable mounts.
    pub disk: Option<u64>,
}

/// How a jail's users map to the host's.
///
/// ```
/// assert!(!cohab_jail::Ids::Single.has_other_users());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ids {
    /// The jail's only user is the host's. Calls that change a user or an owner succeed and do nothing.
    Single,
    /// The jail's default user is the host's, and the others come from `/etc/subuid`.
    Subordinate,
    /// The host is root, and the jail has 65,536 ids that no user of the machine has.
    Range,
}

impl Ids {
    /// Whether a command can run as another user than the default.
    pub fn has_other_users(self) -> bool {
        self != Self::Single
    }
}

/// A user of a jail, from its `/etc/passwd` and `/etc/group`.
///
/// ```
/// assert_eq!(cohab_jail::User::root().home, std::path::Path::new("/root"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    /// The user's id.
    pub uid: u32,
    /// The primary group's id.
    pub gid: u32,
    /// The supplementary groups' ids.
    pub groups: Vec<u32>,
    /// The home directory, or `/` for a number with no entry.
    pub home: PathBuf,
}

impl User {
    /// The default user.
    pub fn root() -> Self {
        Self {
            uid: 0,
            gid: 0,
            groups: Vec::new(),
            home: "/root".into(),
        }
    }
}
