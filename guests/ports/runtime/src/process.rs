//! Starting and ending the program, and launching others from it.

use std::ffi::{CStr, CString, c_char, c_int};
use std::{io, ptr};

use cohab_guest::{Command, PipeReader, context, program};

use crate::errno::fail;

/// libc's own buffers hold 1 KiB, and each refill is a call to the host.
const BUFFER_SIZE: usize = 64 * 1024;

unsafe extern "C" {
    fn port_main(count: c_int, args: *mut *mut c_char) -> c_int;
    static stdin: *mut libc::FILE;
    static stdout: *mut libc::FILE;
}

/// Enters the launch's directory, and runs the C program's `main`.
pub fn run() -> ! {
    program::run(|| {
        let mut args: Vec<_> = std::env::args()
            .map(|arg| CString::new(arg).unwrap_or_default().into_raw())
            .chain([ptr::null_mut()])
            .collect();
        // SAFETY: the streams are unused so far, and the buffers and arguments are never freed.
        unsafe {
            for stream in [stdin, stdout] {
                let buffer = vec![0; BUFFER_SIZE].leak().as_mut_ptr();
                libc::setvbuf(stream, buffer, libc::_IOFBF, BUFFER_SIZE);
            }
            libc::exit(port_main(args.len() as c_int - 1, args.as_mut_ptr()))
        }
    })
}

/// `exit` ends here. wasi-libc would turn every nonzero code into 1.
#[unsafe(no_mangle)]
extern "C" fn __wrap__Exit(code: c_int) -> ! {
    program::exit(code as u8)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn port_system(script: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string, and null stands for every stream.
    let script = unsafe {
        libc::fflush(ptr::null_mut());
        CStr::from_ptr(script).to_string_lossy()
    };
    let shell = Command::new("sh").args(["-c", &script]);
    let status = context::secrets()
        .iter()
        .fold(shell, |shell, secret| shell.secret(secret))
        .stdin(PipeReader::stdin())
        .status();
    match status {
        Ok(code) => c_int::from(code) << 8,
        Err(error) => {
            eprintln!("sh: {error}");
            fail(io::Error::other(error))
        }
    }
}
