//! Pulling from a registry, and pushing to one.

pub mod credentials;
pub mod failure;
pub mod mirrors;
pub mod repository;
