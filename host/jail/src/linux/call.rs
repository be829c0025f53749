//! Calls from commands to the host's programs.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::net::SendFlags;
use tokio::io::{AsyncReadExt, Interest};
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::channel;
use super::wire::{self, Wire};
use crate::command::CommandId;

/// The most calls that are being read or have not been taken. A client beyond them exits with 126.
const MAX_WAITING: usize = 256;
/// The most bytes of arguments and variables in a call.
const MAX_BYTES: u32 = 1 << 20;

/// A process has run one of `JailSpec::programs`, and waits for the host to do the work.
///
/// ```
#[doc = include_str!("../example_jail.txt")]
/// let child = jail.spawn(Command::new("/.cohab/bin/ask").args(["judge"])).await?;
/// let call = jail.next_call().await.unwrap();
/// assert_eq!((call.command, &*call.name), (child.id(), "ask"));
/// call.reply.exit(3);
/// assert_eq!(child.wait().await, Exit::Code(3));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Call {
    /// The command that the caller descends from. The kernel says so, and not the caller.
    pub command: CommandId,
    /// One of `JailSpec::programs`.
    pub name: String,
    /// The arguments after the name.
    pub args: Vec<OsString>,
    /// The caller's variables.
    pub env: Vec<(OsString, OsString)>,
    /// The caller's working directory, by its own word.
    pub directory: PathBuf,
    /// The caller's standard descriptors. They can be files of any kind, can block, and are shared
    /// with other processes, so their flags should be left alone.
    pub stdio: [OwnedFd; 3],
    /// Ends the call.
    pub reply: Reply,
}

/// The way back to a caller. If it is dropped, the caller exits with 126. See [`Call`] for an example.
#[derive(Debug)]
pub struct Reply(UnixStream);

impl Reply {
    /// Waits until the caller has died.
    pub async fn closed(&self) {
        // A real client sends nothing more, so anything that can be read ends the call.
        let peek = || {
            Ok(rustix::net::recv(
                &self.0,
                &mut [0],
                rustix::net::RecvFlags::PEEK,
            )?)
        };
        let _ = self.0.async_io(Interest::READABLE, peek).await;
    }

    /// Makes the caller exit with `code`.
    pub fn exit(self, code: u8) {
        // A caller that has died needs no answer.
        let _ = rustix::net::send(&self.0, &[code], SendFlags::NOSIGNAL);
    }
}

pub type Calls = mpsc::UnboundedReceiver<(Call, OwnedSemaphorePermit)>;

/// Reads each client's request, in a task of its own.
pub struct CallReader {
    programs: Arc<[String]>,
    places: Arc<Semaphore>,
    queue: mpsc::UnboundedSender<(Call, OwnedSemaphorePermit)>,
}

impl CallReader {
    pub fn new(programs: Vec<String>) -> (Self, Calls) {
        let (queue, calls) = mpsc::unbounded_channel();
        let places = Semaphore::new(if programs.is_empty() { 0 } else { MAX_WAITING });
        (
            Self {
                programs: programs.into(),
                places: places.into(),
                queue,
            },
            calls,
        )
    }

    pub fn accept(&self, command: CommandId, connection: OwnedFd) {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            return;
        };
        let (programs, queue) = (self.programs.clone(), self.queue.clone());
        tokio::spawn(async move {
            if let Ok(call) = read(command, connection, &programs).await {
                let _ = queue.send((call, place));
            }
        });
    }
}

async fn read(command: CommandId, connection: OwnedFd, programs: &[String]) -> io::Result<Call> {
    let malformed = || io::Error::from(io::ErrorKind::InvalidData);
    rustix::io::ioctl_fionbio(&connection, true)?;
    let mut stream = UnixStream::from_std(connection.into())?;
    let mut header = [0; 4];
    let receive = || channel::receive_bytes(stream.as_fd(), &mut header);
    let (length, handles) = stream.async_io(Interest::READABLE, receive).await?;
    let length = u32::decode(&header[..length])
        .filter(|&length| length <= MAX_BYTES)
        .ok_or_else(malformed)?;
    let stdio = handles.try_into().map_err(|_| malformed())?;
    let mut bytes = Vec::new();
    (&mut stream)
        .take(length.into())
        .read_to_end(&mut bytes)
        .await?;

    let call = wire::Call::decode(&bytes).ok_or_else(malformed)?;
    let mut args = call.arguments.into_iter().map(OsString::from_vec);
    let invoked = args.next().ok_or_else(malformed)?;
    let name = programs
        .iter()
        .find(|name| Path::new(&invoked).file_name() == Some(name.as_ref()));
    let env = call.environment.iter().filter_map(|variable| {
        let equals = variable.iter().position(|&byte| byte == b'=')?;
        let text = |bytes| OsStr::from_bytes(bytes).to_owned();
        Some((text(&variable[..equals]), text(&variable[equals + 1..])))
    });
    Ok(Call {
        command,
        name: name.ok_or_else(malformed)?.clone(),
        args: args.collect(),
        env: env.collect(),
        directory: OsString::from_vec(call.directory).into(),
        stdio,
        reply: Reply(stream),
    })
}
