//! The shared files, as guests and the owner use them.

mod blocking;
mod changes;
mod command;
mod events;
mod faults;
mod fork;
mod image;
mod modes;
mod mounts;
mod owner;
mod paths;
mod quota;
mod resolver;
mod shortages;
mod snapshot;
mod storage;
mod support;
