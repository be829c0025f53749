//! Safe forms of C functions.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use git2::build::CheckoutBuilder;
use git2::{Binding, Buf, Config, ConfigLevel, DiffFile, Error, Index, Repository, Time};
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
    fn git_filter_list_load(
        filters: *mut *mut sys::git_filter_list,
        repository: *mut sys::git_repository,
        blob: *mut sys::git_blob,
        path: *const c_char,
        mode: c_int,
        flags: u32,
    ) -> c_int;
    fn git_filter_list_apply_to_buffer(
        out: *mut sys::git_buf,
        filters: *mut sys::git_filter_list,
        content: *const c_char,
        length: usize,
    ) -> c_int;
    fn git_filter_list_free(filters: *mut sys::git_filter_list);
    fn git_index_name_get_byindex(
        index: *mut sys::git_index,
        n: usize,
    ) -> *const [*const c_char; 3];
    fn git_index_name_clear(index: *mut sys::git_index) -> c_int;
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

/// The values are those of `git_filter_mode_t`.
pub enum Form {
    OnDisk = 0,
    Stored = 1,
}

/// Gives `content` the line ends that the attributes and settings call for.
pub fn convert(
    repo: &Repository,
    path: &str,
    content: Vec<u8>,
    to: Form,
) -> Result<Vec<u8>, Error> {
    const ALLOW_UNSAFE: u32 = 1;
    let (path, mut filters, out) = (CString::new(path)?, null_mut(), Buf::new());
    // SAFETY: the pointers are valid for the calls, the list is freed once, and `out` frees itself.
    unsafe {
        let (repo, path) = (repo.raw(), path.as_ptr());
        check(git_filter_list_load(
            &mut filters,
            repo,
            null_mut(),
            path,
            to as c_int,
            ALLOW_UNSAFE,
        ))?;
        if filters.is_null() || content.is_empty() {
            git_filter_list_free(filters);
            return Ok(content);
        }
        let code = git_filter_list_apply_to_buffer(
            out.raw(),
            filters,
            content.as_ptr().cast(),
            content.len(),
        );
        git_filter_list_free(filters);
        check(code)?;
    }
    Ok(out.to_vec())
}

/// The base's, our and their path of each conflict that involves a rename. It clears them from
/// `index`, since git warns of the extension that holds them.
pub fn take_conflict_names(index: &mut Index) -> Result<Vec<[Option<String>; 3]>, Error> {
    // SAFETY: an entry is three C strings or nulls, which are copied before they are freed.
    unsafe {
        let entries = (0..).map_while(|n| git_index_name_get_byindex(index.raw(), n).as_ref());
        let copy = |name: *const c_char| {
            (!name.is_null()).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        };
        let names = entries.map(|entry| entry.map(copy)).collect();
        check(git_index_name_clear(index.raw()))?;
        Ok(names)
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
