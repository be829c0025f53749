//! What stdin and stdout lead to, which ripgrep can find out only on Unix and Windows.

use std::ffi::CString;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::LazyLock;

use cohab_guest::stdio::stdout_file;

/// Whether stdin is a pipe or a file, and so is searched in place of the current directory.
pub fn has_input() -> bool {
    status(Path::new("/dev/stdin"))
        .is_some_and(|stdin| stdin.st_mode & libc::S_IFMT != libc::S_IFCHR)
}

/// Whether stdout goes to `path`. A search of that file might never end.
pub fn is_output(path: &Path) -> bool {
    static OUTPUT: LazyLock<Option<u64>> = LazyLock::new(|| Some(stdout_file()?.inode));
    OUTPUT.is_some_and(|inode| status(path).is_some_and(|file| file.st_ino == inode))
}

fn status(path: &Path) -> Option<libc::stat> {
    let path = CString::new(path.to_str()?).ok()?;
    let mut status = MaybeUninit::uninit();
    // SAFETY: `path` is a C string, and `stat` fills in `status` if it succeeds.
    unsafe { (libc::stat(path.as_ptr(), status.as_mut_ptr()) == 0).then(|| status.assume_init()) }
}
