//! The same API where there is no jail. `Jail::start` refuses, so no handle can exist.
#![allow(missing_docs)]

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket};

use crate::command::{Command, CommandId, Exit, WindowSize};
use crate::error::{SpawnError, StartError};
use crate::report::Report;
use crate::spec::{Ids, JailSpec, User};

#[derive(Debug)]
pub struct Jail(Infallible);

impl Jail {
    pub async fn start(_: JailSpec) -> Result<Self, StartError> {
        Err(StartError::Unsupported)
    }
    pub fn root(&self) -> BorrowedFd<'_> {
        match self.0 {}
    }
    pub fn file_owner(&self) -> FileOwner {
        match self.0 {}
    }
    pub fn ids(&self) -> Ids {
        match self.0 {}
    }
    pub fn user(&self, _: Option<&str>) -> Result<User, SpawnError> {
        match self.0 {}
    }
    pub async fn spawn(&self, _: Command) -> Result<Child, SpawnError> {
        match self.0 {}
    }
    pub async fn find_program(
        &self,
        _: impl AsRef<OsStr>,
        _: impl AsRef<OsStr>,
        _: impl AsRef<Path>,
    ) -> io::Result<bool> {
        match self.0 {}
    }
    pub async fn tcp_socket(&self, _: bool) -> io::Result<TcpSocket> {
        match self.0 {}
    }
    pub async fn listen(&self, _: SocketAddr) -> io::Result<TcpListener> {
        match self.0 {}
    }
    pub async fn command_holding(
        &self,
        _: SocketAddr,
        _: SocketAddr,
    ) -> io::Result<Option<CommandId>> {
        match self.0 {}
    }
    pub async fn pause(&self) -> io::Result<Paused> {
        match self.0 {}
    }
    pub fn with_jobs(&self) -> Vec<String> {
        match self.0 {}
    }
    pub async fn writers(&self) -> io::Result<Vec<String>> {
        match self.0 {}
    }
    pub fn start_shutdown(&self) {
        match self.0 {}
    }
    pub async fn shutdown(&self) {
        match self.0 {}
    }
}

#[derive(Debug)]
pub enum Paused {}

#[derive(Debug)]
pub struct Child(Infallible);

impl Child {
    pub fn id(&self) -> CommandId {
        match self.0 {}
    }
    pub fn take_terminal(&mut self) -> Option<Terminal> {
        match self.0 {}
    }
    pub async fn next_call(&self) -> Option<Call> {
        match self.0 {}
    }
    pub async fn wait(&self) -> Exit {
        match self.0 {}
    }
    pub async fn wait_all(&self) {
        match self.0 {}
    }
    pub fn has_jobs(&self) -> bool {
        match self.0 {}
    }
    pub fn signal(&self, _: i32) {
        match self.0 {}
    }
    pub fn start_kill(&self) {
        match self.0 {}
    }
    pub async fn kill(&self) {
        match self.0 {}
    }
}

#[derive(Clone, Debug)]
pub struct Terminal(Infallible);

impl Terminal {
    pub fn is_readable(&self) -> bool {
        match self.0 {}
    }
    pub fn resize(&self, _: WindowSize) -> io::Result<()> {
        match self.0 {}
    }
}

impl AsyncRead for Terminal {
    fn poll_read(self: Pin<&mut Self>, _: &mut Context, _: &mut ReadBuf) -> Poll<io::Result<()>> {
        match self.0 {}
    }
}

impl AsyncWrite for Terminal {
    fn poll_write(self: Pin<&mut Self>, _: &mut Context, _: &[u8]) -> Poll<io::Result<usize>> {
        match self.0 {}
    }
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        match self.0 {}
    }
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        match self.0 {}
    }
}

#[derive(Debug)]
pub struct Call {
    pub name: String,
    pub args: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub directory: PathBuf,
    pub umask: u32,
    pub input: CallInput,
    pub reply: Reply,
}

#[derive(Debug)]
pub struct CallInput(Infallible);

impl CallInput {
    pub async fn next(&mut self) -> Option<Vec<u8>> {
        match self.0 {}
    }
}

#[derive(Debug)]
pub struct Reply(Infallible);

impl Reply {
    pub async fn ask_for_input(&mut self, _: usize) -> io::Result<()> {
        match self.0 {}
    }
    pub async fn write(&mut self, _: u8, _: Vec<u8>) -> io::Result<()> {
        match self.0 {}
    }
    pub async fn exit(&mut self, _: u8) -> io::Result<()> {
        match self.0 {}
    }
}

#[derive(Clone, Copy, Debug)]
pub struct FileOwner(Infallible);

impl FileOwner {
    pub fn ids(self) -> Option<(u32, u32)> {
        match self.0 {}
    }
    pub fn enter(self) -> io::Result<FileOwnerGuard> {
        match self.0 {}
    }
}

#[derive(Debug)]
pub enum FileOwnerGuard {}

pub fn host_directories() -> Vec<PathBuf> {
    Vec::new()
}

pub async fn reclaim(directory: &Path) -> io::Result<()> {
    reclaim_blocking(directory)
}

/// No jail has run here, so no file has another owner.
pub fn reclaim_blocking(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn copy_owned_blocking(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::Error::other(StartError::Unsupported))
}

pub const ARCHIVED_HOST_ID: u32 = 0;

pub fn archive_owned_blocking(_: &Path, _: &[&str], _: OwnedFd) -> io::Result<()> {
    Err(io::Error::other(StartError::Unsupported))
}

pub fn mount_overlay_blocking(
    _: &[PathBuf],
    _: &Path,
    _: [&Path; 2],
) -> Result<(OwnedFd, FileOwner), StartError> {
    Err(StartError::Unsupported)
}

pub async fn diagnose() -> Report {
    Report {
        error: Some(StartError::Unsupported),
        findings: Vec::new(),
    }
}
