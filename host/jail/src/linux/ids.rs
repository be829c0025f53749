//! Maps a jail's users and groups to the host's.

use std::ffi::CStr;
use std::fs;
use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{getegid, geteuid};

use crate::error::StartError;
use crate::spec::{Ids, User};

/// How many ids a range has.
pub const RANGE: u32 = 65_536;
/// The first host id of root's jails. It is above the ranges that `useradd` and systemd hand out.
const FIRST_ID: u32 = 0x7000_0000;

/// A map of user ids or of group ids. The default user's id is treated apart from the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdMap {
    default: u32,
    pub default_on_host: u32,
    /// Any other id below `count` is `first + id` on the host.
    first: u32,
    count: u32,
}

impl IdMap {
    fn single(default: u32, default_on_host: u32) -> Self {
        Self {
            default,
            default_on_host,
            first: 0,
            count: 0,
        }
    }

    fn for_root(default: u32) -> Self {
        Self {
            default,
            default_on_host: FIRST_ID + default.min(RANGE),
            first: FIRST_ID,
            count: RANGE,
        }
    }

    pub fn contains(&self, id: u32) -> bool {
        id == self.default || id < self.count
    }

    /// Lines of (inside, host, count), the default user's first.
    fn extents(&self) -> impl Iterator<Item = [u32; 3]> {
        let after = self.default.saturating_add(1).min(self.count);
        let extents = [
            [self.default, self.default_on_host, 1],
            [0, self.first, self.default.min(self.count)],
            [after, self.first + after, self.count - after],
        ];
        extents.into_iter().filter(|[_, _, count]| *count > 0)
    }

    fn text(&self) -> String {
        lines(self.extents())
    }

    /// The map for an idmapped mount, in which `owner` on disk is the jail's default user. What
    /// other users create there keeps its unprivileged id on disk.
    pub fn mount_text(&self, owner: u32) -> String {
        let others = self
            .extents()
            .skip(1)
            .map(|[_, host, count]| [host, host, count]);
        lines([[owner, self.default_on_host, 1]].into_iter().chain(others))
    }
}

fn lines(extents: impl Iterator<Item = [u32; 3]>) -> String {
    extents
        .map(|[inside, host, count]| format!("{inside} {host} {count}\n"))
        .collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub kind: Ids,
    pub users: IdMap,
    pub groups: IdMap,
}

impl Mapping {
    /// Maps the widest range that this process may into the namespace of `pid`.
    pub fn apply(pid: i32, user: &User, single_id: bool) -> Result<Self, MappingError> {
        if is_real_root()? {
            let (users, groups) = (IdMap::for_root(user.uid), IdMap::for_root(user.gid));
            write_maps(pid, &users.text(), &groups.text()).map_err(MappingError::Root)?;
            return Ok(Self {
                kind: Ids::Range,
                users,
                groups,
            });
        }
        let users = IdMap::single(user.uid, geteuid().as_raw());
        let groups = IdMap::single(user.gid, getegid().as_raw());
        if !single_id && let Some((users, groups)) = with_subordinate_ids(users, groups) {
            // Each helper takes milliseconds, so run both in parallel.
            let helpers = [
                start_helper("newuidmap", pid, &users),
                start_helper("newgidmap", pid, &groups),
            ];
            match helpers.map(|helper| finish_helper(helper?)) {
                [Ok(()), Ok(())] => {
                    return Ok(Self {
                        kind: Ids::Subordinate,
                        users,
                        groups,
                    });
                }
                // Fall back to one id: the helpers are often missing, or cannot gain their
                // privileges.
                [Err(_), Err(_)] => {}
                // A map can be written only once, so there is no falling back if only one
                // succeeded.
                [Err(error), Ok(())] | [Ok(()), Err(error)] => return Err(error.into()),
            }
        }
        fs::write(format!("/proc/{pid}/setgroups"), "deny")?;
        write_maps(pid, &users.text(), &groups.text())?;
        Ok(Self {
            kind: Ids::Single,
            users,
            groups,
        })
    }

    pub fn default_is_root(&self) -> bool {
        (self.users.default, self.groups.default) == (0, 0)
    }

    pub fn contains(&self, uid: u32, gid: u32) -> bool {
        self.users.contains(uid) && self.groups.contains(gid)
    }
}

pub enum MappingError {
    Root(io::Error),
    Ordinary(io::Error),
}

impl From<io::Error> for MappingError {
    fn from(error: io::Error) -> Self {
        Self::Ordinary(error)
    }
}

impl From<MappingError> for StartError {
    fn from(error: MappingError) -> Self {
        match error {
            MappingError::Root(error) => Self::Forbidden {
                cause: format!("cohab runs as root, and cannot map the jail to other ids: {error}"),
                fix: "Run it as an ordinary user, or give it CAP_SETUID and CAP_SETGID".into(),
            },
            MappingError::Ordinary(error) => Self::Io {
                action: "map the jail's ids".into(),
                error,
            },
        }
    }
}

pub fn write_maps(pid: i32, users: &str, groups: &str) -> io::Result<()> {
    fs::write(format!("/proc/{pid}/uid_map"), users)?;
    fs::write(format!("/proc/{pid}/gid_map"), groups)
}

/// Root in a rootless container is an ordinary user of the machine.
fn is_real_root() -> io::Result<bool> {
    if !geteuid().is_root() {
        return Ok(false);
    }
    let map = fs::read_to_string("/proc/self/uid_map")?;
    Ok(map
        .lines()
        .any(|line| line.split_whitespace().take(2).eq(["0", "0"])))
}

fn with_subordinate_ids(users: IdMap, groups: IdMap) -> Option<(IdMap, IdMap)> {
    let read = |path| {
        fs::read_to_string(path)
            .ok()
            .filter(|text| !text.is_empty())
    };
    let (subuid, subgid) = (read("/etc/subuid")?, read("/etc/subgid")?);
    let uid = geteuid().as_raw();
    let names = [Some(uid.to_string()), user_name(uid)];
    let extend = |map: IdMap, file: &str| {
        let (first, count) = file.lines().find_map(|line| {
            let (name, range) = line.split_once(':')?;
            let (first, count) = range.split_once(':')?;
            let (first, count) = (
                first.parse::<u32>().ok()?,
                count.parse::<u32>().ok()?.min(RANGE),
            );
            first.checked_add(count)?;
            names
                .iter()
                .flatten()
                .any(|own| own == name)
                .then_some((first, count))
        })?;
        Some(IdMap {
            first,
            count,
            ..map
        })
    };
    Some((extend(users, &subuid)?, extend(groups, &subgid)?))
}

fn user_name(uid: u32) -> Option<String> {
    let mut buffer = vec![0; 16 * 1024];
    // SAFETY: the entry is plain data, and its strings point into `buffer`, which outlives it.
    unsafe {
        let mut entry = std::mem::zeroed::<libc::passwd>();
        let mut found = std::ptr::null_mut();
        libc::getpwuid_r(
            uid,
            &mut entry,
            buffer.as_mut_ptr(),
            buffer.len(),
            &mut found,
        );
        (!found.is_null()).then(|| CStr::from_ptr(entry.pw_name).to_string_lossy().into())
    }
}

fn start_helper(name: &str, pid: i32, map: &IdMap) -> io::Result<Child> {
    // Not from `PATH`, which may name a directory that guests can write.
    let path = ["/usr/bin", "/bin", "/run/wrappers/bin"]
        .map(|directory| Path::new(directory).join(name))
        .into_iter()
        .find(|path| path.exists())
        .ok_or_else(|| io::Error::other(format!("{name} is not installed")))?;
    Command::new(path)
        .arg(pid.to_string())
        .args(map.extents().flatten().map(|number| number.to_string()))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
}

fn finish_helper(helper: Child) -> io::Result<()> {
    let output = helper.wait_with_output()?;
    match output.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(
            String::from_utf8_lossy(&output.stderr).trim(),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_user_is_cut_out_of_the_range() {
        let map = |default| {
            IdMap {
                default,
                default_on_host: 500,
                first: 100_000,
                count: RANGE,
            }
            .text()
        };
        assert_eq!(map(0), "0 500 1\n1 100001 65535\n");
        assert_eq!(map(7), "7 500 1\n0 100000 7\n8 100008 65528\n");
        assert_eq!(map(u32::MAX - 1), "4294967294 500 1\n0 100000 65536\n");
        assert_eq!(IdMap::single(7, 500).text(), "7 500 1\n");
    }
}
