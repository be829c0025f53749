//! The shared files, as guests and the owner use them.

mod changes;
mod faults;
mod fork;
mod mounts;
mod owner;
mod paths;
mod quota;
mod storage;
mod support;
