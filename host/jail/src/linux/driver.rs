//! The task that talks to one init.
//!
//! Replies are untrusted: one that nobody waits for is dropped, and a malformed one ends the jail.
//! The task ends only once the init has been reaped. Whoever still waits then sees its channel
//! close, and so knows that every process of the jail is gone.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::{mpsc, oneshot, watch};

use super::call::{CallReader, Waiting};
use super::cgroup::Cgroup;
use super::channel::{self, Packet};
use super::init_process::InitProcess;
use super::wire::{self, Reply, Request, SpawnStep};
use crate::command::{Exit, Limit};

#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    pub exit: Option<Exit>,
    /// Whether its whole tree has been reaped.
    pub gone: bool,
}

/// The terminal of a command that started, or the step that failed.
pub type SpawnResult = Result<Option<OwnedFd>, (SpawnStep, u32)>;
pub type Answer = io::Result<(u64, Option<OwnedFd>)>;

pub enum Waiter {
    Command {
        started: Option<oneshot::Sender<SpawnResult>>,
        progress: watch::Sender<Progress>,
        calls: mpsc::UnboundedSender<Waiting>,
    },
    Answer(oneshot::Sender<Answer>),
}

struct Outgoing {
    packets: Vec<Packet>,
    waiter: Option<(u64, Waiter)>,
}

/// Sends requests to the init, in order, without blocking.
#[derive(Clone, Debug)]
pub struct Link {
    queue: mpsc::UnboundedSender<Outgoing>,
    last_id: Arc<AtomicU64>,
}

impl Link {
    pub fn new_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn send(
        &self,
        request: &Request,
        handles: Vec<OwnedFd>,
        waiter: Option<(u64, Waiter)>,
    ) -> io::Result<()> {
        // If the jail has ended, the waiter is dropped, which tells its receiver so.
        let _ = self.queue.send(Outgoing {
            packets: channel::packets(request, handles)?,
            waiter,
        });
        Ok(())
    }

    /// For a request that has no reply.
    pub fn notify(&self, request: &Request) {
        // Only a request too long for a packet can fail, and these are a few bytes.
        let _ = self.send(request, Vec::new(), None);
    }

    pub async fn ask(&self, request: impl FnOnce(u64) -> Request) -> Answer {
        let id = self.new_id();
        let (sender, answer) = oneshot::channel();
        self.send(&request(id), Vec::new(), Some((id, Waiter::Answer(sender))))?;
        answer.await.map_err(|_| channel::ended())?
    }

    /// Waits until the init has been reaped.
    pub async fn closed(&self) {
        self.queue.closed().await;
    }
}

struct Driver {
    control: AsyncFd<OwnedFd>,
    /// The init, which becomes readable when it ends.
    exit: AsyncFd<Arc<InitProcess>>,
    cgroup: Option<Cgroup>,
    calls: CallReader,
    link: Link,
    waiters: Mutex<HashMap<u64, Waiter>>,
}

pub fn spawn(
    init: Arc<InitProcess>,
    control: OwnedFd,
    cgroup: Option<Cgroup>,
    calls: CallReader,
) -> io::Result<Link> {
    rustix::io::ioctl_fionbio(&control, true)?;
    let (queue, outgoing) = mpsc::unbounded_channel();
    let link = Link {
        queue,
        last_id: Arc::default(),
    };
    // SAFETY: each owns one descriptor, and keeps it open until it is dropped.
    let (control, exit) = unsafe {
        (
            AsyncFd::register(control)?,
            AsyncFd::register_with_interest(init, Interest::READABLE)?,
        )
    };
    let driver = Driver {
        control,
        exit,
        cgroup,
        calls,
        link: link.clone(),
        waiters: Mutex::default(),
    };
    tokio::spawn(driver.run(outgoing));
    Ok(link)
}

impl Driver {
    async fn run(self, mut outgoing: mpsc::UnboundedReceiver<Outgoing>) {
        tokio::select! {
            () = self.write(&mut outgoing) => {}
            () = self.read() => {}
            // Watch the init too, since a fork of the host can keep the init's end of the socket
            // open.
            _ = self.exit.readable() => {}
        }
        let init = self.exit.get_ref();
        init.kill();
        while let Ok(mut ready) = self.exit.readable().await
            && !init.try_reap()
        {
            ready.clear_ready();
        }
        // Read the last replies, so that commands that ended before the jail keep their own exits.
        while let Ok((reply, handle)) = channel::receive(self.control.as_fd()) {
            self.dispatch(reply, handle);
        }
        drop(self);
        drop(outgoing);
    }

    fn waiters(&self) -> MutexGuard<'_, HashMap<u64, Waiter>> {
        self.waiters.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn write(&self, outgoing: &mut mpsc::UnboundedReceiver<Outgoing>) {
        const PASSING: [i32; 3] = [libc::ETOOMANYREFS, libc::ENOBUFS, libc::ENOMEM];
        while let Some(Outgoing { packets, waiter }) = outgoing.recv().await {
            self.waiters().extend(waiter);
            for packet in packets {
                let send = |socket: &OwnedFd| channel::send(socket.as_fd(), &packet);
                while let Err(error) = self.control.async_io(Interest::WRITABLE, send).await {
                    if !error
                        .raw_os_error()
                        .is_some_and(|errno| PASSING.contains(&errno))
                    {
                        return;
                    }
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            }
        }
    }

    async fn read(&self) {
        let receive = |socket: &OwnedFd| channel::receive(socket.as_fd());
        while let Ok((reply, handle)) = self.control.async_io(Interest::READABLE, receive).await {
            self.dispatch(reply, handle);
            tokio::task::consume_budget().await;
        }
    }

    fn dispatch(&self, reply: Reply, handle: Option<OwnedFd>) {
        match reply {
            Reply::Started(id) => self.report_start(id, Ok(handle)),
            Reply::NotStarted(id, step, errno) => {
                self.report_start(id, Err((step, errno)));
                self.waiters().remove(&id);
            }
            Reply::Exited(id, exit) => {
                let exit = self.interpret(id, exit);
                self.update(id, |progress| progress.exit = progress.exit.or(Some(exit)));
            }
            Reply::Gone(id) => self.update(id, |progress| progress.gone = true),
            Reply::Answer(id, errno, value) => {
                if let Some(Waiter::Answer(sender)) = self.waiters().remove(&id) {
                    let _ = sender.send(if errno == 0 {
                        Ok((value, handle))
                    } else {
                        Err(channel::os_error(errno))
                    });
                }
            }
            Reply::Called(id) => {
                if let (Some(Waiter::Command { calls, .. }), Some(connection)) =
                    (self.waiters().get(&id), handle)
                {
                    self.calls.accept(connection, calls.clone());
                }
            }
            Reply::Ready | Reply::SetupFailed(_) => {}
        }
    }

    fn report_start(&self, id: u64, result: SpawnResult) {
        if let Some(Waiter::Command { started, .. }) = self.waiters().get_mut(&id)
            && let Some(started) = started.take()
        {
            let _ = started.send(result);
        }
    }

    fn update(&self, id: u64, change: impl FnOnce(&mut Progress)) {
        let mut waiters = self.waiters();
        if let Some(Waiter::Command { progress, .. }) = waiters.get(&id) {
            progress.send_modify(change);
            let Progress { exit, gone } = *progress.borrow();
            if gone && exit.is_some() {
                waiters.remove(&id);
            }
        }
    }

    fn interpret(&self, id: u64, exit: wire::Exit) -> Exit {
        match exit {
            // A shell reports a child that the kernel killed as 137.
            wire::Exit::Signal(9) | wire::Exit::Code(137)
                if self.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory) =>
            {
                self.link.notify(&Request::Kill(id));
                Exit::Limit(Limit::Memory)
            }
            wire::Exit::Code(code) => Exit::Code(code),
            wire::Exit::Signal(signal) => Exit::Signal(signal.into()),
            wire::Exit::Killed => Exit::Killed,
            wire::Exit::TimedOut => Exit::TimedOut,
            wire::Exit::Memory => Exit::Limit(Limit::Memory),
            wire::Exit::Processes => Exit::Limit(Limit::Processes),
            wire::Exit::Disk => Exit::Limit(Limit::Disk),
        }
    }
}
