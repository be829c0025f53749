//! Turns the kernel's bare refusals into a cause and a fix.

use std::fs;
use std::io;

use rustix::io::Errno;

use crate::error::StartError;

/// The step that makes the namespaces.
pub const CREATE_NAMESPACES: &str = "create namespaces";

/// The version of Landlock, or 0 without it.
pub fn landlock_abi() -> u32 {
    const VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory.
    let abi = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, VERSION) };
    abi.try_into().unwrap_or(0)
}

pub fn no_landlock() -> StartError {
    StartError::Forbidden {
        cause: "the kernel lacks Landlock ABI 2, which keeps commands from reading each other's variables".into(),
        fix: "Use Linux 5.19 or later with `landlock` in its `lsm=` list, or waive that separation with COHAB_ALLOW_NO_LANDLOCK=1".into(),
    }
}

pub fn explain(error: StartError) -> StartError {
    let advice = match &error {
        StartError::Io { action, error } => advise(action, error, &|path| {
            fs::read_to_string(path).unwrap_or_default()
        })
        .map(|(cause, fix)| (format!("{cause} (cannot {action}: {error})"), fix.into())),
        _ => None,
    };
    advice.map_or(error, |(cause, fix)| StartError::Forbidden { cause, fix })
}

fn advise(
    action: &str,
    error: &io::Error,
    read: &dyn Fn(&str) -> String,
) -> Option<(&'static str, &'static str)> {
    let errno = Errno::from_io_error(error)?;
    let denied = matches!(errno, Errno::PERM | Errno::ACCESS);
    let setting = |name: &str, value| read(&format!("/proc/sys/{name}")).trim() == value;
    let creating = action == CREATE_NAMESPACES;
    // The first steps that use a capability in the new namespace.
    let first_use = [
        "map the jail's ids",
        "set the host name",
        "make the mounts private",
    ]
    .contains(&action);
    Some(if creating && errno == Errno::NOSPC {
        (
            "no more namespaces are allowed",
            "Raise user.max_user_namespaces and the other user.max_*_namespaces with sysctl",
        )
    } else if creating && denied && setting("kernel/unprivileged_userns_clone", "0") {
        (
            "user namespaces are turned off for ordinary users",
            "Run `sysctl kernel.unprivileged_userns_clone=1`",
        )
    } else if creating && denied && read("/proc/self/status").contains("Seccomp:\t2") {
        (
            "a seccomp filter forbids user namespaces, as Docker's default profile does",
            "Start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined \
             --security-opt systempaths=unconfined`",
        )
    } else if (creating || first_use)
        && denied
        && setting("kernel/apparmor_restrict_unprivileged_userns", "1")
    {
        (
            "AppArmor restricts user namespaces, as on Ubuntu 24.04",
            "Run `sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or give this program an AppArmor \
             profile with the rule `userns,`",
        )
    } else if creating && errno == Errno::ACCESS && setting("vm/memfd_noexec", "2") {
        (
            "programs may not run from memory, as the jail's init does",
            "Run `sysctl vm.memfd_noexec=1`",
        )
    } else if creating && (denied || matches!(errno, Errno::INVAL | Errno::NOSYS)) {
        (
            "user namespaces are not available",
            "Use Linux 5.19 or later with CONFIG_USER_NS, outside any chroot",
        )
    } else if first_use && denied {
        (
            "a security module forbids the use of user namespaces",
            "Allow them in AppArmor or SELinux. In Docker, add `--security-opt apparmor=unconfined`",
        )
    } else if matches!(action, "mount /proc" | "mount /sys") && errno == Errno::PERM {
        (
            "parts of /proc or /sys are masked, as in a container",
            "Start the container with `--security-opt systempaths=unconfined`",
        )
    } else if action == "mount the overlay"
        && (denied || matches!(errno, Errno::INVAL | Errno::NODEV))
    {
        (
            "the kernel refused the overlay filesystem",
            "Load the `overlay` module, and set TMPDIR to a directory on ext4, XFS, Btrfs or tmpfs. In a \
             container, that takes a volume",
        )
    } else {
        return None;
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_machine_gets_its_own_fix() {
        let ubuntu = (
            "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
            "1\n",
        );
        let debian = ("/proc/sys/kernel/unprivileged_userns_clone", "0\n");
        let docker = ("/proc/self/status", "Seccomp:\t2\n");
        let fix = |action, errno: Errno, files: &[(&str, &str)]| {
            let read = |path: &str| {
                files
                    .iter()
                    .filter(|file| file.0 == path)
                    .map(|file| file.1)
                    .collect()
            };
            advise(action, &errno.into(), &read).map_or("none", |(_, fix)| fix)
        };
        assert!(
            fix("map the jail's ids", Errno::PERM, &[ubuntu]).contains("unprivileged_userns=0")
        );
        assert!(fix("set the host name", Errno::PERM, &[ubuntu]).contains("unprivileged_userns=0"));
        assert!(fix(CREATE_NAMESPACES, Errno::PERM, &[debian]).contains("userns_clone=1"));
        assert!(
            fix(CREATE_NAMESPACES, Errno::PERM, &[docker, ubuntu]).contains("seccomp=unconfined")
        );
        assert_eq!(
            fix(CREATE_NAMESPACES, Errno::MFILE, &[docker, ubuntu]),
            "none"
        );
        assert_eq!(fix("open /data", Errno::ACCESS, &[docker, ubuntu]), "none");
    }
}
