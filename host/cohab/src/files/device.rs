//! The devices in `/dev`. None is the host's own.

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

pub(super) const DEVICES: [(&str, Device); 7] = [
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
        Status::imagined(name, FileType::CharacterDevice, SystemTime::now())
    }
}
