//! Starting and ending a `wasi:cli` program as its caller expects.

use std::io::{self, Write};

/// Enters `$PWD`, runs `main` and exits with the code that it returns.
///
/// ```no_run
/// cohab_guest::program::run(|| if std::path::Path::new("done").exists() { 0 } else { 3 })
/// ```
pub fn run(main: impl FnOnce() -> u8) -> ! {
    exit(match enter_pwd() {
        Ok(()) => main(),
        Err(error) => {
            eprintln!("{error}");
            1
        }
    })
}

/// Changes to `$PWD`, or else to the launch's initial directory. wasi-libc always starts at `/`.
///
/// # Errors
///
/// If there is no such directory, since relative paths would then reach the wrong files.
pub fn enter_pwd() -> io::Result<()> {
    let initial = || wasip2::cli::environment::initial_cwd().map(Into::into);
    let Some(pwd) = std::env::var_os("PWD").or_else(initial) else {
        return Ok(());
    };
    std::env::set_current_dir(&pwd).map_err(|error| {
        let message = format!("cannot enter {}: {error}", pwd.display());
        io::Error::new(error.kind(), message)
    })
}

/// Flushes stdout and exits. [`std::process::exit`] would turn every nonzero code into 1.
pub fn exit(code: u8) -> ! {
    let lost_output = io::stdout().flush().is_err();
    wasip2::cli::exit::exit_with_code(code.max(lost_output.into()));
    unreachable!("exit-with-code does not return")
}
