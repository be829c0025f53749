//! Finds a user in a jail's `/etc/passwd` and `/etc/group`, which are untrusted.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::fs::{FileType, Mode, OFlags, ResolveFlags};

use crate::spec::User;

const MAX_FILE: u64 = 4 << 20;
const MAX_GROUPS: usize = 1024;

/// Reads a file below `root`. Anything but a regular file is empty, and is never opened.
pub fn read(root: BorrowedFd, path: &str) -> io::Result<String> {
    let rules = ResolveFlags::IN_ROOT | ResolveFlags::NO_XDEV;
    let found = rustix::fs::openat2(
        root,
        path,
        OFlags::PATH | OFlags::CLOEXEC,
        Mode::empty(),
        rules,
    )?;
    let mut bytes = Vec::new();
    if FileType::from_raw_mode(rustix::fs::fstat(&found)?.st_mode).is_file() {
        // Without NONBLOCK, a lease that a command holds would make this wait.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::open(
            format!("/proc/self/fd/{}", found.as_raw_fd()),
            flags,
            Mode::empty(),
        )?;
        File::from(file).take(MAX_FILE).read_to_end(&mut bytes)?;
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Resolves `USER[:GROUP]` as a container runtime does. A number needs no entry.
pub fn find(name: &str, passwd: &str, group_file: &str) -> Option<User> {
    // The highest id means "unchanged" to the kernel.
    let number = |text: &str| text.parse().ok().filter(|&id: &u32| id != u32::MAX);
    let (user, group) = name.split_once(':').unwrap_or((name, ""));
    let entry = records(passwd).find_map(|fields| match fields[..] {
        [name, _, uid, gid, _, home, ..] if name == user || uid == user => {
            Some((name, number(uid)?, number(gid)?, home))
        }
        _ => None,
    });
    let (name, uid, gid, home) = match entry {
        Some(entry) => entry,
        None if matches!(user, "root" | "0" | "") => ("root", 0, 0, "/root"),
        None => ("", number(user)?, 0, "/"),
    };
    let mut groups = records(group_file).filter_map(|fields| match fields[..] {
        [name, _, gid, members] => Some((name, number(gid)?, members)),
        _ => None,
    });
    let (gid, groups) = if group.is_empty() {
        let own = groups.filter(|(.., members)| {
            !name.is_empty() && members.split(',').any(|member| member == name)
        });
        (gid, own.map(|(_, gid, _)| gid).take(MAX_GROUPS).collect())
    } else {
        let named = groups
            .find(|(name, ..)| *name == group)
            .map(|(_, gid, _)| gid);
        (
            named.or(number(group)).or((group == "root").then_some(0))?,
            Vec::new(),
        )
    };
    Some(User {
        uid,
        gid,
        groups,
        home: home.into(),
    })
}

fn records(file: &str) -> impl Iterator<Item = Vec<&str>> {
    file.lines().map(|line| line.splitn(8, ':').collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn users_resolve_as_in_a_container() {
        let passwd = "broken\nada:x:1000:100::/home/ada:/bin/sh\nbad:x:4294967295:1::/:\n";
        let groups = "staff:x:50:bob,ada\nusers:x:100:\n";
        let find =
            |name| super::find(name, passwd, groups).map(|user| (user.uid, user.gid, user.groups));
        assert_eq!(find("ada"), Some((1000, 100, vec![50])));
        assert_eq!(find("1000"), Some((1000, 100, vec![50])));
        assert_eq!(find("ada:staff"), Some((1000, 50, vec![])));
        assert_eq!(find("7"), Some((7, 0, vec![])));
        assert_eq!(find("7:8"), Some((7, 8, vec![])));
        assert_eq!(find("root"), Some((0, 0, vec![])));
        for unknown in ["bob", "ada:wheel", "bad", "4294967295", "-1"] {
            assert_eq!(find(unknown), None, "{unknown}");
        }
    }
}
