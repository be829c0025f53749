//! `wasi:http`: wasmtime-wasi-http's types, charged to the guest, over the sandbox's own sender.

mod bodies;
mod errors;
mod handler;
mod types;

use std::collections::HashMap;

use http::{HeaderName, Request, Response};
use wasmtime::component::{HasData, Linker, ResourceTable};
use wasmtime_wasi_http::p2::bindings::http::types::ErrorCode;
use wasmtime_wasi_http::p2::bindings::http::{self as wit, outgoing_handler};
use wasmtime_wasi_http::{
    DEFAULT_FORBIDDEN_HEADERS, Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView,
    WasiHttpHooks,
};

use self::bodies::Completion;
use crate::limits::Charge;
use crate::network::{Access, MAX_HEAD};

/// Each set of fields, request, response and body is charged about the most that it can hold.
/// Measuring them would mean a walk over the fields at every change.
const RESOURCE_BYTES: u64 = 2 * MAX_HEAD as u64;

/// What WASI has `get` on a future return: not yet, taken already, or its result.
type Polled<T> = wasmtime::Result<Option<Result<Result<T, ErrorCode>, ()>>>;

pub(crate) struct HttpCtx {
    settings: WasiHttpCtx,
    hooks: Hooks,
    access: Access,
    resources: Charge,
    /// The outgoing bodies that the guest has yet to finish, by their place in the table.
    unfinished: HashMap<u32, Completion>,
}

impl HttpCtx {
    pub fn new(access: Access) -> Self {
        let mut settings = WasiHttpCtx::new();
        settings.set_field_size_limit(MAX_HEAD);
        Self {
            settings,
            resources: access.allowance().memory.empty_charge(),
            hooks: Hooks,
            access,
            unfinished: HashMap::new(),
        }
    }
}

pub(crate) struct HttpView<'a> {
    pub ctx: &'a mut HttpCtx,
    pub table: &'a mut ResourceTable,
}

impl HttpView<'_> {
    fn inner(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.ctx.hooks,
            table: self.table,
            ctx: &mut self.ctx.settings,
        }
    }

    /// Charges for one more resource. Constructors cannot fail, so going over ends the guest.
    fn hold(&mut self) -> wasmtime::Result<()> {
        self.ctx
            .resources
            .grow(RESOURCE_BYTES)
            .map_err(wasmtime::Error::new)
    }

    fn release(&mut self) -> wasmtime::Result<()> {
        self.ctx.resources.shrink(RESOURCE_BYTES);
        Ok(())
    }
}

struct Http;

impl HasData for Http {
    type Data<'a> = HttpView<'a>;
}

pub(crate) fn add_to_linker<T: Send + 'static>(
    linker: &mut Linker<T>,
    view: fn(&mut T) -> HttpView<'_>,
) -> wasmtime::Result<()> {
    outgoing_handler::add_to_linker::<T, Http>(linker, view)?;
    wit::types::add_to_linker::<T, Http>(linker, &Default::default(), view)
}

struct Hooks;

type Task<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Hooks {
    fn is_forbidden_header(&mut self, name: &HeaderName) -> bool {
        DEFAULT_FORBIDDEN_HEADERS.contains(name)
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        bodies::CHUNK
    }

    /// Only wasmtime-wasi-http's own handler calls this, and that one is not linked.
    fn send_request(
        &mut self,
        _: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Task<()>,
    ) -> Task<(Response<WasiBody>, Task<()>)> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}
