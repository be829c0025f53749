//! The handle on a running jail.

use std::ffi::OsStr;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::{self, FileType, Mode, OFlags, ResolveFlags};
use tokio::net::{TcpListener, TcpSocket};

use super::call::CallReader;
use super::census::Census;
use super::child::Child;
use super::driver::{self, Link};
use super::file_owner::FileOwner;
use super::ids::Mapping;
use super::init_process::InitProcess;
use super::wire::Request;
use super::{channel, spawn, start, users};
use crate::command::{Command, CommandId};
use crate::error::{Context, SpawnError, StartError};
use crate::spec::{Ids, JailSpec, Root, User};

/// Each lookup may wait for the disk, on an async thread, and a guest chooses how long `PATH` is.
const MOST_INLINE_LOOKUPS: usize = 16;

/// A set of namespaces with an init in them. Dropping it kills every process, without waiting.
///
/// It needs the runtime on which it was started to keep running.
///
/// ```
#[doc = include_str!("../example_jail.txt")]
/// let child = jail.spawn(Command::new("sleep").args(["1000"])).await?;
/// jail.shutdown().await;
/// assert_eq!(child.wait().await, Exit::JailEnded);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Jail {
    init: Arc<InitProcess>,
    link: Link,
    census: Census,
    overlay: OwnedFd,
    /// Whether commands see the overlay's `/usr`, with no mount over any of it.
    has_own_usr: bool,
    mapping: Mapping,
    user: User,
}

impl Jail {
    /// Makes the namespaces and the mounts. It never falls back to less isolation.
    pub async fn start(spec: JailSpec) -> Result<Self, StartError> {
        let has_own_usr = matches!(spec.root, Root::Layers(_))
            && !spec.mounts.iter().any(|it| it.path.starts_with("/usr"));
        let starting =
            tokio::task::spawn_blocking(move || Ok((start::start(&spec)?, spec.programs)));
        let (started, programs) = starting.await.context("start a thread").flatten()?;
        let init = Arc::new(started.init);
        let reader = CallReader::new(programs);
        let link = driver::spawn(init.clone(), started.control, started.cgroup, reader)
            .context("watch the init")?;
        Ok(Self {
            init,
            link,
            census: Census::default(),
            overlay: started.overlay,
            has_own_usr,
            mapping: started.mapping,
            user: started.user,
        })
    }

    /// An `O_PATH` handle on the overlay alone, with nothing mounted on it. Through it the host
    /// sees and changes the same files as commands do, even after the jail has ended.
    ///
    /// Commands can make links, FIFOs and sockets in it. To create files, see [`FileOwner`].
    pub fn root(&self) -> BorrowedFd<'_> {
        self.overlay.as_fd()
    }

    /// Who the host must be to create files through [`Jail::root`].
    pub fn file_owner(&self) -> FileOwner {
        FileOwner::of(&self.mapping)
    }

    /// How its users map to the host's.
    pub fn ids(&self) -> Ids {
        self.mapping.kind
    }

    /// The user that a command would run as, for a value of [`Command::user`].
    pub fn user(&self, name: Option<&str>) -> Result<User, SpawnError> {
        let Some(name) = name else {
            return Ok(self.user.clone());
        };
        let [passwd, groups] = ["etc/passwd", "etc/group"]
            .map(|path| users::read(self.root(), path).unwrap_or_default());
        match users::find(name, &passwd, &groups) {
            Some(user) if self.mapping.contains(user.uid, user.gid) => Ok(user),
            None if self.ids().has_other_users() => Err(SpawnError::UnknownUser(name.into())),
            _ => Err(SpawnError::UserRefused(name.into())),
        }
    }

    /// Starts a command, and returns once it has been executed. If the future is dropped first, the
    /// command is killed.
    pub async fn spawn(&self, command: Command) -> Result<Child, SpawnError> {
        let user = self.user(command.user.as_deref())?;
        spawn::spawn(&self.link, &self.census, &self.mapping, &user, command).await
    }

    /// Whether `program` names an executable file, given a `PATH` and a working directory.
    pub async fn find_program(
        &self,
        program: impl AsRef<OsStr>,
        path: impl AsRef<OsStr>,
        directory: impl AsRef<Path>,
    ) -> io::Result<bool> {
        let candidates = || spawn::candidates(program.as_ref(), path.as_ref());
        if (candidates().take(MOST_INLINE_LOOKUPS)).any(|path| self.is_program_in_usr(&path)) {
            return Ok(true);
        }
        let candidates = candidates()
            .map(|path| directory.as_ref().join(path).into_os_string().into_vec())
            .filter(|path| !path.contains(&0))
            .collect();
        Ok(self
            .look_up(|id| Request::Find(id, candidates))
            .await?
            .is_some())
    }

    /// Looks for a program from the host, which spares most launches a round trip to the init. It
    /// follows no link and looks only in `/usr`, so a "no" may be wrong.
    fn is_program_in_usr(&self, path: &Path) -> bool {
        let is_plain = path.starts_with("/usr") && path.iter().all(|name| name != "..");
        let rules = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let status = || fs::fstat(fs::openat2(self.root(), path, flags, Mode::empty(), rules)?);
        self.has_own_usr
            && is_plain
            && status().is_ok_and(|it| {
                FileType::from_raw_mode(it.st_mode).is_file() && it.st_mode & 0o111 != 0
            })
    }

    /// The command whose tree holds the client's end of a TCP connection, if exactly one does.
    pub async fn command_holding(
        &self,
        client: SocketAddr,
        server: SocketAddr,
    ) -> io::Result<Option<CommandId>> {
        // An IPv6 socket can hold an IPv4 connection.
        let ipv4 = table_row([client, server], |address| match address.to_canonical() {
            IpAddr::V4(address) => Some(address.octets().into()),
            IpAddr::V6(_) => None,
        });
        let ipv6 = table_row([client, server], |address| match address {
            IpAddr::V4(address) => Some(address.to_ipv6_mapped().octets().into()),
            IpAddr::V6(address) => Some(address.octets().into()),
        });
        let request = |id| Request::Holder(id, ipv4, ipv6.unwrap_or_default());
        Ok(self.look_up(request).await?.map(CommandId))
    }

    async fn look_up(&self, request: impl FnOnce(u64) -> Request) -> io::Result<Option<u64>> {
        match self.link.ask(request).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            answer => Ok(Some(answer?.0)),
        }
    }

    /// A new socket in the jail's network, which has only loopback.
    pub async fn tcp_socket(&self, ipv6: bool) -> io::Result<TcpSocket> {
        let (_, handle) = self.link.ask(|id| Request::Socket(id, ipv6)).await?;
        let handle = channel::expected(handle)?;
        rustix::io::ioctl_fionbio(&handle, true)?;
        Ok(TcpSocket::from_std_stream(handle.into()))
    }

    /// Listens in the jail's network.
    pub async fn listen(&self, address: SocketAddr) -> io::Result<TcpListener> {
        let socket = self.tcp_socket(address.is_ipv6()).await?;
        socket.bind(address)?;
        socket.listen(1024)
    }

    /// Stops every process until the result is dropped. New commands wait, and timeouts run on.
    pub async fn pause(&self) -> io::Result<Paused> {
        // Made first, so that a cancelled or failed pause is undone.
        let paused = Paused(self.link.clone());
        self.link.ask(Request::Pause).await?;
        Ok(paused)
    }

    /// The labels of the commands that have exited and left a process behind.
    pub fn with_jobs(&self) -> Vec<String> {
        self.census.with_jobs()
    }

    /// The labels of the running commands that have a file of the overlay open for writing.
    pub async fn writers(&self) -> io::Result<Vec<String>> {
        self.census.writers(&self.link).await
    }

    /// Kills every process, without waiting.
    pub fn start_shutdown(&self) {
        self.init.kill();
    }

    /// Kills every process, and waits until they are gone.
    pub async fn shutdown(&self) {
        self.start_shutdown();
        self.link.closed().await;
    }
}

/// Two addresses, as `/proc/net/tcp` writes them.
fn table_row(ends: [SocketAddr; 2], octets: impl Fn(IpAddr) -> Option<Vec<u8>>) -> Option<Vec<u8>> {
    let [local, remote] = ends.map(|end| {
        let octets = octets(end.ip())?;
        let words = octets
            .as_chunks()
            .0
            .iter()
            .map(|&word| format!("{:08X}", u32::from_ne_bytes(word)));
        Some(format!("{}:{:04X}", words.collect::<String>(), end.port()))
    });
    Some(format!("{} {}", local?, remote?).into())
}

impl Drop for Jail {
    fn drop(&mut self) {
        self.start_shutdown();
    }
}

/// Keeps a jail's processes stopped. They go on when the last of these is dropped.
///
/// ```
#[doc = include_str!("../example_jail.txt")]
/// let paused = jail.pause().await?;
/// // No command changes a file here.
/// drop(paused);
/// # Ok(()) }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Paused(Link);

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.notify(&Request::Resume);
    }
}
