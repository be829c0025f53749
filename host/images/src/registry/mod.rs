//! Pulling from a registry.

pub mod credentials;
pub mod failure;
pub mod mirrors;
pub mod repository;
