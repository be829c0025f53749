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
}

const DEVICES: [(&str, Device); 7] = [
    ("null", Device::Null),
    ("zero", Device::Zero),
    ("urandom", Device::Random),
    ("stdin", Device::Stdin),
    ("stdout", Device::Stdout),
    ("stderr", Device::Stderr),
    ("random", Device::Random),
];

impl Device {
    pub(super) fn named(name: &str) -> Option<Self> {
        let found = DEVICES.iter().find(|(known, _)| *known == name);
        found.map(|(_, device)| *device)
    }

    pub fn status(self) -> Status {
        let name = DEVICES[self as usize].0;
        Status::synthetic(name, FileType::CharacterDevice, SystemTime::now())
    }
}
