//! What a guest may know about its sandbox, and its own events.

use serde_json::Value;
use wasmtime::Result;

use super::generated::cohab::sandbox::context;
use crate::events::Record;
use crate::wasm::state::GuestState;

const MAX_EVENT_KIND: usize = 64;
const MAX_EVENT_DATA: usize = 64 << 10;
/// Log readers limit how deeply a whole line nests, and the data is only part of the line.
const MAX_EVENT_DEPTH: usize = 64;

impl context::Host for GuestState {
    fn sandbox_id(&mut self) -> Result<String> {
        Ok(self.guest.shared.id.to_string())
    }

    fn guest_name(&mut self) -> Result<String> {
        Ok(self.guest.name.to_string())
    }

    fn programs(&mut self) -> Result<Vec<String>> {
        Ok(self.launcher.programs())
    }

    fn has_native_programs(&mut self) -> Result<bool> {
        Ok(self.launcher.has_native_programs())
    }

    fn agents(&mut self) -> Result<Vec<String>> {
        Ok(self.launcher.published().names())
    }

    fn secrets(&mut self) -> Result<Vec<String>> {
        Ok(self
            .grants
            .iter()
            .map(|grant| grant.name().to_owned())
            .collect())
    }

    fn network_allow(&mut self) -> Result<Vec<String>> {
        Ok(self.launcher.policy().allow())
    }

    fn network_block(&mut self) -> Result<Vec<String>> {
        Ok(self.launcher.policy().block())
    }

    fn logs_content(&mut self) -> Result<bool> {
        Ok(self.guest.shared.logs_content)
    }

    fn emit(&mut self, kind: String, data: String) -> Result<()> {
        let kind = format!(
            "guest.{}",
            &kind[..kind.floor_char_boundary(MAX_EVENT_KIND)]
        );
        self.guest.log.emit(|| {
            let omitted_bytes = Some(data.len()).filter(|bytes| *bytes > MAX_EVENT_DATA);
            let data = match omitted_bytes {
                Some(_) => Value::Null,
                None => serde_json::from_str(&data)
                    .ok()
                    .filter(|value| depth(value) <= MAX_EVENT_DEPTH)
                    .unwrap_or(Value::String(data)),
            };
            Record::Guest {
                kind,
                data,
                omitted_bytes,
            }
        });
        Ok(())
    }
}

/// The recursion is safe because the JSON parser has already limited the nesting.
fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |deepest| deepest + 1)
}
