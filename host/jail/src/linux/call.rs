//! Calls from commands to the host's programs.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::wire::{self, CallStep, Wire};

/// The most calls that are being read or have not been taken. A client beyond them exits with 126.
const MAX_WAITING: usize = 256;
/// The most bytes of arguments and variables in a call.
const MAX_BYTES: u32 = 1 << 20;
/// The most bytes that a client reads from its stdin at once.
const MAX_INPUT: u32 = 64 << 10;

/// A process has run one of `JailSpec::programs`, and waits for the host to do the work.
///
/// ```
#[doc = include_str!("../example_jail.txt")]
/// let child = jail.spawn(Command::new("/.cohab/bin/ask").args(["judge"])).await?;
/// let mut call = child.next_call().await.unwrap();
/// assert_eq!((&*call.name, call.args.len()), ("ask", 1));
/// call.reply.exit(3).await?;
/// assert_eq!(child.wait().await, Exit::Code(3));
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Call {
    /// One of `JailSpec::programs`.
    pub name: String,
    /// The arguments after the name.
    pub args: Vec<OsString>,
    /// The caller's variables.
    pub env: Vec<(OsString, OsString)>,
    /// The caller's working directory, as the caller reports it.
    pub directory: PathBuf,
    /// The caller's umask, as the caller reports it.
    pub umask: u32,
    /// What the caller has read from its stdin.
    pub input: CallInput,
    /// Tells the caller what to do.
    pub reply: Reply,
}

/// The way from a caller. See [`Call`] for an example.
#[derive(Debug)]
pub struct CallInput(OwnedReadHalf);

impl CallInput {
    /// The answer to [`Reply::ask_for_input`], which is empty at the end of the caller's stdin.
    /// None once the caller has died. It is not cancel safe.
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        self.receive(MAX_INPUT).await.ok()
    }

    async fn receive(&mut self, most: u32) -> io::Result<Vec<u8>> {
        let mut header = [0; size_of::<u32>()];
        self.0.read_exact(&mut header).await?;
        let length = u32::decode(&header).filter(|&length| length <= most);
        let mut bytes = vec![0; length.ok_or_else(malformed)? as usize];
        self.0.read_exact(&mut bytes).await?;
        Ok(bytes)
    }
}

/// The way back to a caller. If it is dropped before [`exit`](Self::exit), the caller exits with
/// 126. Its methods fail once the caller has died. See [`Call`] for an example.
#[derive(Debug)]
pub struct Reply(OwnedWriteHalf);

impl Reply {
    /// Makes the caller read from its stdin once, and at most `most` bytes.
    pub async fn ask_for_input(&mut self, most: usize) -> io::Result<()> {
        let most = most.clamp(1, MAX_INPUT as usize);
        self.send(CallStep::Read(most as u32)).await
    }

    /// Makes the caller write to its descriptor 1 or 2.
    pub async fn write(&mut self, descriptor: u8, bytes: Vec<u8>) -> io::Result<()> {
        self.send(CallStep::Write(descriptor, bytes)).await
    }

    /// Makes the caller exit with `code`.
    pub async fn exit(&mut self, code: u8) -> io::Result<()> {
        self.send(CallStep::Exit(code)).await
    }

    async fn send(&mut self, step: CallStep) -> io::Result<()> {
        let message = step.encode();
        let length = u32::try_from(message.len()).map_err(io::Error::other)?;
        self.0.write_all(&[length.encode(), message].concat()).await
    }
}

/// A call, and its place among those that wait.
pub type Waiting = (Call, OwnedSemaphorePermit);

/// Reads each client's request, in a task of its own.
pub struct CallReader {
    programs: Arc<[String]>,
    places: Arc<Semaphore>,
}

impl CallReader {
    pub fn new(programs: Vec<String>) -> Self {
        let places = Semaphore::new(if programs.is_empty() { 0 } else { MAX_WAITING });
        Self {
            programs: programs.into(),
            places: places.into(),
        }
    }

    pub fn accept(&self, connection: OwnedFd, queue: mpsc::UnboundedSender<Waiting>) {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            return;
        };
        let programs = self.programs.clone();
        tokio::spawn(async move {
            if let Ok(call) = read(connection, &programs).await {
                let _ = queue.send((call, place));
            }
        });
    }
}

fn malformed() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

async fn read(connection: OwnedFd, programs: &[String]) -> io::Result<Call> {
    rustix::io::ioctl_fionbio(&connection, true)?;
    let (reader, writer) = UnixStream::from_std(connection.into())?.into_split();
    let mut input = CallInput(reader);
    let call = wire::Call::decode(&input.receive(MAX_BYTES).await?).ok_or_else(malformed)?;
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
        name: name.ok_or_else(malformed)?.clone(),
        args: args.collect(),
        env: env.collect(),
        directory: OsString::from_vec(call.directory).into(),
        umask: call.umask,
        input,
        reply: Reply(writer),
    })
}
