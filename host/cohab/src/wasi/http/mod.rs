//! `wasi:http`: wasmtime-wasi-http's types, charged to the guest, over the sandbox's own sender.

mod bodies;
mod sender;
mod types;

use std::collections::HashMap;

use wasmtime::component::{HasData, Linker, Resource, ResourceTable};
use wasmtime_wasi_http::p2::bindings::http::types::{
    FutureIncomingResponse, OutgoingRequest, RequestOptions,
};
use wasmtime_wasi_http::p2::bindings::http::{self as wit, outgoing_handler};
use wasmtime_wasi_http::p2::{HttpError, HttpResult};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView};

use self::bodies::Completion;
use self::sender::Sender;
use crate::limits::Charge;
use crate::network::{Access, MAX_HEAD};

/// Each set of fields, request, response and body is charged about the most that it can hold.
/// Measuring them would mean a walk over the fields at every change.
const RESOURCE_BYTES: u64 = 2 * MAX_HEAD as u64;

pub(crate) struct HttpCtx {
    settings: WasiHttpCtx,
    sender: Sender,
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
            sender: Sender {
                access,
                refusal: None,
            },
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
            hooks: &mut self.ctx.sender,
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

impl outgoing_handler::Host for HttpView<'_> {
    fn handle(
        &mut self,
        request: Resource<OutgoingRequest>,
        options: Option<Resource<RequestOptions>>,
    ) -> HttpResult<Resource<FutureIncomingResponse>> {
        // WASI lets the path be left out, but wasmtime-wasi-http does not.
        let path = &mut self.table.get_mut(&request)?.path_with_query;
        if path.as_ref().is_none_or(String::is_empty) {
            *path = Some("/".to_owned());
        }
        let lent = options
            .as_ref()
            .map(|options| Resource::new_borrow(options.rep()));
        let mut response = outgoing_handler::Host::handle(&mut self.inner(), request, lent);
        if let Some(refusal) = self.ctx.sender.refusal.take() {
            self.table.delete(response?)?;
            response = Err(refusal.into());
        }
        // The guest gave up the options, which wasmtime-wasi-http would leave in the table.
        if let Some(options) = options {
            self.table.delete(options)?;
        }
        // The response takes over the request's charge.
        if response.is_err() {
            self.release().map_err(HttpError::trap)?;
        }
        response
    }
}
