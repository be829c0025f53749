//! WASI has no file locks, so SQLite locks `DB` by making the directory `DB.lock`.
//!
//! Unlike a file lock, that would outlast the program, and cannot be had on a read-only mount.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int};
use std::fs;
use std::io::ErrorKind;

use cohab_guest::modes;
use ports_runtime::fail;

thread_local! {
    static HELD: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn take_lock(path: *const c_char) -> c_int {
    // SAFETY: SQLite passes a C string.
    let path = unsafe { CStr::from_ptr(path) }.to_string_lossy();
    match fs::create_dir(&*path) {
        Ok(()) => HELD.with_borrow_mut(|held| held.push(path.into())),
        Err(error) if error.kind() != ErrorKind::AlreadyExists && is_read_only(&path) => {}
        Err(error) => return fail(error),
    }
    0
}

fn is_read_only(lock: &str) -> bool {
    let database = lock.strip_suffix(".lock").unwrap_or(lock);
    matches!(modes::is_writable(database), Ok(false))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn release_lock(path: *const c_char) -> c_int {
    // SAFETY: SQLite passes a C string.
    let path = unsafe { CStr::from_ptr(path) }.to_string_lossy();
    HELD.with_borrow_mut(|held| {
        held.extract_if(.., |lock| *lock == path)
            .try_for_each(fs::remove_dir)
            .map_or_else(fail, |()| 0)
    })
}

pub extern "C" fn release_all() {
    for lock in HELD.take() {
        if let Err(error) = fs::remove_dir(&lock) {
            eprintln!("sqlite3: cannot remove {lock}: {error}");
        }
    }
}
