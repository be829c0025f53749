//! HTTP/1.1 connections to servers, in the clear or over TLS, and the bodies that cross them.

pub(super) mod connection;
pub(super) mod download;
pub(super) mod pool;
pub(super) mod request_log;
mod socket;
pub(super) mod upload;
