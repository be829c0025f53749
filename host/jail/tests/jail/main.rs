//! Real jails, through the public API. As root, `ordinary_users` runs the rest again as other users.
#![cfg(target_os = "linux")]

mod calls;
mod commands;
mod files;
mod isolation;
mod lifecycle;
mod limits;
mod network;
mod ordinary_users;
mod support;
mod trees;
mod users;
