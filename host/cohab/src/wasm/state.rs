//! The host's side of one guest's store.

use std::fmt;
use std::sync::Arc;

use wasmtime::component::ResourceTable;
use wasmtime_wasi::clocks::WasiClocksCtx;
use wasmtime_wasi_io::IoView;

use super::growth::Growth;
use crate::error::Result;
use crate::events::Role;
use crate::files::FileAccess;
use crate::launch::{LaunchRequest, Launcher};
use crate::network::{Access, EndOnDrop, Grant, Network};
use crate::supervisor::Guest;
use crate::wasi::filesystem::FilesystemCtx;
use crate::wasi::handles::OnBroken;
use crate::wasi::http::HttpCtx;
use crate::wasi::invocation::Invocation;
use crate::wasi::sockets::SocketsCtx;
use crate::wasi::stdio::StdioCtx;

/// One open file or socket brings streams and pollables with it.
const RESOURCES_PER_HANDLE: usize = 8;
/// Room for the resources that belong to no handle: a guest's stdio, timers and replies.
const SPARE_RESOURCES: usize = 4096;

/// The data of a guest's store, as an embedder's imports see it.
///
/// ```
/// # #[cfg(feature = "linker")] {
/// use cohab::{GuestState, Host, wasmtime::StoreContextMut};
///
/// let whoami = |store: StoreContextMut<GuestState>, (): ()| Ok((store.data().name().to_owned(),));
/// let builder = Host::builder().linker(move |linker| linker.root().func_wrap("whoami", whoami));
/// builder.build()?;
/// # }
/// # Ok::<(), cohab::Error>(())
/// ```
pub struct GuestState {
    /// Declared first, so that the guest's network work stops before its connections are dropped.
    _network: EndOnDrop,
    pub(super) table: ResourceTable,
    pub(super) guest: Arc<Guest>,
    pub(super) launcher: Arc<dyn Launcher>,
    pub(super) invocation: Invocation,
    pub(super) grants: Vec<Grant>,
    pub(super) clocks: WasiClocksCtx,
    pub(super) stdio: StdioCtx,
    pub(super) files: FilesystemCtx,
    pub(super) sockets: SocketsCtx,
    pub(super) http: HttpCtx,
    pub(super) growth: Growth,
}

impl GuestState {
    pub(super) fn new(
        guest: Arc<Guest>,
        request: LaunchRequest,
        files: FileAccess,
        network: Arc<Network>,
        launcher: Arc<dyn Launcher>,
    ) -> Result<Self> {
        let allowance = guest.allowance.clone();
        let memory = request.charge(&allowance.memory)?;
        let handles = usize::try_from(guest.shared.limits.handles).unwrap_or(usize::MAX);
        let resources = handles.saturating_mul(RESOURCES_PER_HANDLE);
        let mut table = ResourceTable::new();
        table.set_max_capacity(resources.saturating_add(SPARE_RESOURCES));
        let on_broken = match guest.role {
            Role::Agent => OnBroken::Fail,
            Role::Process => OnBroken::Exit,
        };
        if let Some(mask) = request.umask {
            files.set_umask(mask);
        }
        let grants = request.grants;
        let access = Access::new(
            network,
            guest.log.clone(),
            allowance.clone(),
            grants.clone(),
            guest.activity.clone(),
        );
        Ok(Self {
            _network: guest.activity.end_on_drop(),
            invocation: Invocation {
                args: request.args,
                env: request.env,
                cwd: request.cwd,
            },
            clocks: Default::default(),
            stdio: StdioCtx::new(request.streams, on_broken),
            files: FilesystemCtx::new(files, allowance),
            sockets: SocketsCtx::new(access.clone()),
            http: HttpCtx::new(access),
            growth: Growth::new(memory),
            table,
            guest,
            launcher,
            grants,
        })
    }
}

#[cfg(feature = "linker")]
impl GuestState {
    /// The guest's name.
    pub fn name(&self) -> &str {
        &self.guest.name
    }

    /// The id of the guest's sandbox.
    pub fn sandbox_id(&self) -> &str {
        &self.guest.shared.id
    }

    /// Where the resources that the guest holds are kept.
    pub fn table(&mut self) -> &mut ResourceTable {
        &mut self.table
    }
}

impl IoView for GuestState {
    fn table(&mut self) -> &mut ResourceTable {
        &mut self.table
    }
}

impl fmt::Debug for GuestState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GuestState").field(&self.guest.name).finish()
    }
}
