//! The devices, none of which is the host's own.
//!
//! Their paths work, but there is no directory `/dev`. Guests work in `/`, where one would make
//! `mkdir dev` fail, send `cp -r src dev` to `dev/src`, and lead every walk to `/dev/zero`.

use std::time::SystemTime;

use rustix::fs::FileType;

use super::metadata::Status;

pub(super) const DEVICES_DIR: &str = "/dev";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Device {
    Null,
    Zero,
    Random,
    Stdin,
    Stdout,
    Stderr,
    /// `/dev/fd/N` from 3 up, which is a different stream for each guest.
    Descriptor(u32),
    /// An empty directory in which nothing can be created. It stands for a shell's working
    /// directory after that was removed.
    Removed,
}

const DEVICES: [(&str, Device); 11] = [
    ("null", Device::Null),
    ("zero", Device::Zero),
    ("urandom", Device::Random),
    ("stdin", Device::Stdin),
    ("stdout", Device::Stdout),
    ("stderr", Device::Stderr),
    ("random", Device::Random),
    ("fd/0", Device::Stdin),
    ("fd/1", Device::Stdout),
    ("fd/2", Device::Stderr),
    ("removed", Device::Removed),
];

impl Device {
    pub(super) fn named(name: &str) -> Option<Self> {
        let found = DEVICES.iter().find(|(known, _)| *known == name);
        let descriptor = || name.strip_prefix("fd/")?.parse().ok().map(Self::Descriptor);
        found.map(|(_, device)| *device).or_else(descriptor)
    }

    pub fn status(self) -> Status {
        let kind = match self {
            Self::Removed => FileType::Directory,
            _ => FileType::CharacterDevice,
        };
        Status::synthetic(&format!("{self:?}"), kind, SystemTime::now())
    }
}
