//! Opens a sandbox for each client of the HTTP server, and closes it when that client has gone.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Context as _, Result};
use cohab::Host;
use cohab_teams::ErrorKind;
use http::HeaderMap;
use tokio::sync::{Mutex, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::catalog::Catalog;
use super::faults::Faults;
use super::tools::Tools;
use crate::context::Context;
use crate::flags::SandboxFlags;
use crate::terminal;

pub struct Sandboxes {
    pub catalog: Arc<Catalog>,
    flags: SandboxFlags,
    host: Host,
    context: Context,
    faults: Faults,
    most: u16,
    places: Arc<Semaphore>,
    opened: AtomicU64,
    supervising: TaskTracker,
    /// The token that closes each sandbox, by the id of its client's session.
    by_session: Mutex<HashMap<String, CancellationToken>>,
}

/// A client's tools. Dropping it closes their sandbox.
pub struct Lease {
    pub tools: Tools,
    _close: DropGuard,
}

impl Sandboxes {
    pub fn new(
        flags: SandboxFlags,
        catalog: Arc<Catalog>,
        host: Host,
        context: &Context,
        faults: &Faults,
        most: u16,
    ) -> Self {
        Self {
            places: Arc::new(Semaphore::new(most.into())),
            opened: AtomicU64::new(0),
            supervising: TaskTracker::new(),
            by_session: Mutex::default(),
            context: context.clone(),
            faults: faults.clone(),
            catalog,
            flags,
            host,
            most,
        }
    }

    /// Finds a mistake in the flags before any client comes, and pulls the image.
    pub async fn check(&self) -> Result<()> {
        let session = (self.flags).open_logging_to(None, &self.host, &self.context);
        session.await?.supervise(async { Ok(()) }).await
    }

    pub async fn open(&self, session_id: String) -> Result<Lease> {
        let place = self.places.clone().try_acquire_owned().ok();
        let place = place.with_context(|| {
            let most = self.most;
            format!("{most} clients have a sandbox already, which is the server's --max-clients")
        })?;
        let number = self.opened.fetch_add(1, Relaxed) + 1;
        let events = self.flags.events.as_ref().map(|log| numbered(log, number));
        let session = (self.flags).open_logging_to(events, &self.host, &self.context);
        let (session, gone) = (Arc::new(session.await?), CancellationToken::new());
        let lease = Lease {
            tools: Tools::new(self.catalog.clone(), session.clone(), self.faults.clone()),
            _close: gone.clone().drop_guard(),
        };
        let mut by_session = self.by_session.lock().await;
        by_session.retain(|_, gone| !gone.is_cancelled());
        by_session.insert(session_id, gone.clone());
        self.supervising.spawn(async move {
            let job = async {
                gone.cancelled().await;
                cohab_teams::Result::<()>::Ok(())
            };
            match session.supervise(job).await {
                Err(error) if error.kind() != ErrorKind::Interrupted => {
                    terminal::note(format_args!("sandbox {number}: {error}"));
                }
                _ => {}
            }
            drop(place);
        });
        Ok(lease)
    }

    /// Closes a sandbox now. rmcp would first wait some seconds for the calls under way.
    pub async fn end(&self, session_id: &str) {
        if let Some(gone) = self.by_session.lock().await.remove(session_id) {
            gone.cancel();
        }
    }

    /// Waits until every sandbox has been removed.
    pub async fn closed(&self) {
        self.supervising.close();
        self.supervising.wait().await;
    }
}

/// The id of the MCP session that a request belongs to.
pub fn session_id(headers: &HeaderMap) -> String {
    let id = headers.get("mcp-session-id");
    id.map_or_else(String::new, |id| {
        String::from_utf8_lossy(id.as_bytes()).into()
    })
}

/// `events.jsonl` becomes `events-1.jsonl`.
fn numbered(log: &Path, number: u64) -> PathBuf {
    let mut name = log.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{number}"));
    let path = log.with_file_name(name);
    path.with_added_extension(log.extension().unwrap_or_default())
}
