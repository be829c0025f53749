mod locks;
mod stdout;

fn main() {
    // SAFETY: it registers a function that takes no arguments and may run at any time.
    unsafe { libc::atexit(locks::release_all) };
    ports_runtime::run()
}
