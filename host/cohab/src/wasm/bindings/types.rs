//! Errors and requests, as a guest reads them.

use wasmtime::Result;
use wasmtime::component::Resource;

use super::generated::cohab::sandbox::types;
use super::resources::{HeldError, HeldRequest};
use crate::wasm::state::GuestState;

impl types::Host for GuestState {}

impl types::HostError for GuestState {
    fn kind(&mut self, error: Resource<HeldError>) -> Result<String> {
        Ok(self.table.get(&error)?.value.kind().to_owned())
    }

    fn message(&mut self, error: Resource<HeldError>) -> Result<String> {
        Ok(self.table.get(&error)?.value.to_string())
    }

    fn drop(&mut self, error: Resource<HeldError>) -> Result<()> {
        self.discard(error)
    }
}

impl types::HostRequest for GuestState {
    fn text(&mut self, request: Resource<HeldRequest>) -> Result<String> {
        Ok(self.table.get(&request)?.value.text.clone())
    }

    fn sender(&mut self, request: Resource<HeldRequest>) -> Result<Option<String>> {
        Ok(self.table.get(&request)?.value.sender.clone())
    }

    fn drop(&mut self, request: Resource<HeldRequest>) -> Result<()> {
        self.discard(request)
    }
}
