//! Safe forms of C functions.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use git2::build::CheckoutBuilder;
use git2::{Binding, Config, ConfigLevel, DiffFile, Error, Index, Repository, Time};
use libgit2_sys as sys;

unsafe extern "C" {
    fn git_date_offset_parse(seconds: *mut i64, offset: *mut c_int, text: *const c_char) -> c_int;
    fn wildmatch(pattern: *const c_char, text: *const c_char, flags: u32) -> c_int;
    fn git_config_backend_from_string(
        backend: *mut *mut c_void,
        text: *const c_char,
        length: usize,
        options: *const c_void,
    ) -> c_int;
    fn git_config_add_backend(
        config: *mut sys::git_config,
        backend: *mut c_void,
        level: c_int,
        repository: *const c_void,
        force: c_int,
    ) -> c_int;
}

fn check(code: c_int) -> Result<(), Error> {
    match code {
        0 => Ok(()),
        _ => Err(Error::last_error(code)),
    }
}

/// `DiffFile::mode` panics on an odd one.
pub fn mode(file: &DiffFile) -> u32 {
    // SAFETY: `file` keeps what it points to alive.
    unsafe { (*file.raw()).mode.into() }
}

/// Writes the files of `wanted` without regard to HEAD, which libgit2 otherwise compares them with.
pub fn check_out(
    repo: &Repository,
    wanted: &Index,
    how: &mut CheckoutBuilder,
) -> Result<(), Error> {
    let nothing = Index::new_ext(repo.object_format())?;
    // SAFETY: all zeros is valid for the options, and all that they point to outlives the call.
    unsafe {
        let mut options = std::mem::zeroed();
        check(sys::git_checkout_options_init(
            &mut options,
            sys::GIT_CHECKOUT_OPTIONS_VERSION,
        ))?;
        how.configure(&mut options);
        options.baseline_index = nothing.raw();
        check(sys::git_checkout_index(repo.raw(), wanted.raw(), &options))
    }
}

/// Reads any of git's forms, such as `2024-01-02 03:04` and `2 days ago`.
pub fn parse_date(text: &str) -> Option<Time> {
    let (text, mut seconds, mut offset) = (CString::new(text).ok()?, 0, 0);
    // SAFETY: the pointers are valid for the call, and are not kept.
    let code = unsafe { git_date_offset_parse(&mut seconds, &mut offset, text.as_ptr()) };
    (code == 0).then(|| Time::new(seconds, offset))
}

pub const GLOB_IGNORE_CASE: u32 = 1;
/// Only `**` matches a slash.
pub const GLOB_BY_COMPONENT: u32 = 2;

pub fn glob_matches(pattern: &str, text: &str, flags: u32) -> bool {
    let (Ok(pattern), Ok(text)) = (CString::new(pattern), CString::new(text)) else {
        return false;
    };
    // SAFETY: both are C strings, and are not kept.
    unsafe { wildmatch(pattern.as_ptr(), text.as_ptr(), flags) == 0 }
}

/// Puts `text`, in the syntax of a configuration file, above all else in `config`.
pub fn override_config(config: &mut Config, text: &str) -> Result<(), Error> {
    let (mut backend, level) = (null_mut(), ConfigLevel::App as c_int);
    // SAFETY: libgit2 copies the text, and `config` takes the new backend over.
    unsafe {
        let start = text.as_ptr().cast();
        check(git_config_backend_from_string(
            &mut backend,
            start,
            text.len(),
            null(),
        ))?;
        check(git_config_add_backend(
            config.raw(),
            backend,
            level,
            null(),
            1,
        ))
    }
}

/// `std` has no stable way to make one on WASI.
pub fn symlink(target: &str, link: &std::path::Path) -> std::io::Result<()> {
    let (target, link) = (
        CString::new(target)?,
        CString::new(link.as_os_str().as_encoded_bytes())?,
    );
    // SAFETY: both are C strings, and are not kept.
    match unsafe { libc::symlink(target.as_ptr(), link.as_ptr()) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
