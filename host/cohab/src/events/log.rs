//! Numbers a sandbox's events and queues them for each subscriber, without ever waiting for one.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::event::Event;
use super::record::{Class, Record};
use super::wakes::wake_later;

/// The bytes of events of one class that may wait for one subscriber.
const BACKLOG: usize = 32 << 20;

/// One sandbox's log.
#[derive(Clone, Debug)]
pub(crate) struct EventLog(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    sandbox: Arc<str>,
    seq: AtomicU64,
    watched: AtomicBool,
    /// None once the log has ended. Locked before any queue.
    subscribers: Mutex<Option<Vec<Weak<Queue>>>>,
}

impl EventLog {
    pub fn new(sandbox: Arc<str>) -> Self {
        Self(Arc::new(Shared {
            sandbox,
            seq: AtomicU64::new(1),
            watched: AtomicBool::new(false),
            subscribers: Mutex::new(Some(Vec::new())),
        }))
    }

    /// Records under the name of `guest`, or of the owner.
    pub fn recorder(&self, guest: Option<Arc<str>>) -> Recorder {
        Recorder {
            log: self.clone(),
            guest,
        }
    }

    pub fn subscribe(&self) -> Events {
        let queue = Arc::new(Queue::default());
        match &mut *self.0.subscribers.lock() {
            Some(subscribers) => subscribers.push(Arc::downgrade(&queue)),
            None => queue.end(),
        }
        self.0.watched.store(true, Relaxed);
        Events(queue)
    }

    /// Ends every subscription, once it has delivered what it holds.
    pub fn end(&self) {
        self.0.end();
    }
}

impl Shared {
    fn end(&self) {
        let subscribers = self.subscribers.lock().take().unwrap_or_default();
        for queue in subscribers.iter().filter_map(Weak::upgrade) {
            queue.end();
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.end();
    }
}

/// Writes to a sandbox's log under one name.
#[derive(Clone, Debug)]
pub(crate) struct Recorder {
    log: EventLog,
    guest: Option<Arc<str>>,
}

impl Recorder {
    /// The name of its guest, unless it is the owner's.
    pub fn guest(&self) -> Option<&Arc<str>> {
        self.guest.as_ref()
    }

    /// Whether anyone may be listening.
    pub fn is_watched(&self) -> bool {
        self.log.0.watched.load(Relaxed)
    }

    /// Appends an event. `record` is called only if someone listens.
    /// This never blocks and runs no subscriber's code, so it may be called under any lock.
    pub fn emit(&self, record: impl FnOnce() -> Record) {
        let log = &*self.log.0;
        if !log.watched.load(Relaxed) {
            log.seq.fetch_add(1, Relaxed);
            return;
        }
        let record = record();
        let mut subscribers = log.subscribers.lock();
        let Some(subscribers) = &mut *subscribers else {
            return;
        };
        let event = Event {
            seq: log.seq.fetch_add(1, Relaxed),
            time: SystemTime::now(),
            sandbox: log.sandbox.clone(),
            guest: self.guest.clone(),
            record,
            fields: OnceLock::new(),
        };
        subscribers.retain(|queue| queue.strong_count() > 0);
        let copies = std::iter::repeat_n(event, subscribers.len());
        for (queue, event) in subscribers.iter().filter_map(Weak::upgrade).zip(copies) {
            queue.push(event);
        }
        log.watched.store(!subscribers.is_empty(), Relaxed);
    }
}

#[derive(Debug, Default)]
struct Queue {
    state: Mutex<Backlog>,
    changed: Arc<Notify>,
}

#[derive(Debug, Default)]
struct Backlog {
    entries: VecDeque<Entry>,
    weights: [usize; Class::COUNT],
    ended: bool,
}

#[derive(Debug)]
enum Entry {
    Kept {
        event: Event,
        class: Class,
        weight: usize,
    },
    Lost {
        first: Event,
        count: u64,
    },
}

impl Queue {
    fn push(&self, event: Event) {
        let (class, heap) = event.record.weigh();
        let weight = size_of::<Entry>() + heap;
        let mut backlog = self.state.lock();
        let was_empty = backlog.entries.is_empty();
        if backlog.weights[class as usize] + weight <= BACKLOG {
            backlog.weights[class as usize] += weight;
            backlog.entries.push_back(Entry::Kept {
                event,
                class,
                weight,
            });
        } else if let Some(Entry::Lost { count, .. }) = backlog.entries.back_mut() {
            *count += 1;
        } else {
            let first = Event {
                guest: None,
                record: Record::Lost { count: 0 },
                ..event
            };
            backlog.entries.push_back(Entry::Lost { first, count: 1 });
        }
        drop(backlog);
        match class {
            Class::File if was_empty => wake_later(&self.changed),
            // Whoever queued the first event wakes the subscriber.
            Class::File => {}
            _ => self.changed.notify_one(),
        }
    }

    fn end(&self) {
        self.state.lock().ended = true;
        self.changed.notify_one();
    }
}

impl Backlog {
    fn pop(&mut self) -> Option<Event> {
        Some(match self.entries.pop_front()? {
            Entry::Kept {
                event,
                class,
                weight,
            } => {
                self.weights[class as usize] -= weight;
                event
            }
            Entry::Lost { first, count } => Event {
                record: Record::Lost { count },
                ..first
            },
        })
    }
}

/// A subscription to a sandbox's events, from the moment it was made until the sandbox closes.
///
/// Guests never wait for a subscriber. One that falls 32 MiB behind gets a `lost` event, whose
/// `count` says how many it missed at that place. File events, network events, guests' own events
/// and all others each have 32 MiB to themselves, so a flood of one kind loses none of another.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let mut events = sandbox.events();
/// sandbox.view().exec("sh", ["-c", "true"]).await?;
/// sandbox.close().await?;
/// let mut kinds = Vec::new();
/// while let Some(event) = events.next().await {
///     kinds.push(event.kind().to_owned());
/// }
/// assert_eq!(kinds, ["launch", "exit"]);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Events(Arc<Queue>);

impl Events {
    /// The next event, or none once the sandbox has closed and all were delivered.
    ///
    /// # Cancel safety
    /// Dropping the future loses no event.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            {
                let mut backlog = self.0.state.lock();
                let event = backlog.pop();
                if event.is_some() || backlog.ended {
                    return event;
                }
            }
            self.0.changed.notified().await;
        }
    }

    /// The next event, if one is waiting.
    pub fn try_next(&mut self) -> Option<Event> {
        self.0.state.lock().pop()
    }
}
