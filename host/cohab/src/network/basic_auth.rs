//! The credentials in a header that uses HTTP's Basic scheme.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;

/// `user:password`, if `header` holds Basic credentials.
pub(super) fn decode(header: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, encoded) = header.to_str().ok()?.split_once(' ')?;
    let is_basic = scheme.eq_ignore_ascii_case("basic");
    is_basic.then(|| STANDARD.decode(encoded.trim()).ok())?
}

pub(super) fn encode(credentials: &[u8]) -> Vec<u8> {
    format!("Basic {}", STANDARD.encode(credentials)).into()
}
