//! Mends four ways in which wasi-libc departs from POSIX. A program opts in with
//! `use libc_fixes as _;` and `link.rs` as its build script.

mod empty_path;
mod followed_inode;
mod stream_seek;
mod write_errno;
