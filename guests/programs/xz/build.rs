use ports_build::{Source, c_compiler, link};

const LIBRARY: [&str; 8] = [
    "api",
    "check",
    "common",
    "delta",
    "lz",
    "lzma",
    "rangecoder",
    "simple",
];

fn main() {
    println!("cargo::rerun-if-changed=config.h");
    println!("cargo::rerun-if-changed=no_signals.c");
    let source = Source::copy("XZ_SOURCE", ".");
    source.write("xz/src/common/liblzma.h", &source.read("config.h"));

    let io = "xz/src/xz/file_io.c";
    source.replace(
        io,
        "fchmod(pair->dest_fd, mode)",
        "port_copy_mode(pair->src_name, pair->dest_name)",
    );
    // Only a signal handler writes to this pipe.
    source.replace(io, "if (pipe(user_abort_pipe))", "return; if (0)");
    source.replace(io, "poll(pfd, 2,", "poll(pfd, 1,");
    // A read from stdin always blocks, so `--flush-timeout` has to poll first.
    let read = "const ssize_t amount = read(";
    let wait = "const int left = pair->src_has_seen_input ? mytime_get_flush_timeout() : -1;
        if (left >= 0 && io_wait(pair, left, true) == IO_WAIT_TIMEOUT) {
            pair->flush_needed = true;
            return pos;
        }";
    source.replace(io, read, &format!("{wait} {read}"));

    let mut build = c_compiler();
    build
        .define("HAVE_CONFIG_H", None)
        .include(".")
        .include(source.path("xz/src/common"))
        .file("no_signals.c")
        .files(source.c_files("xz/src/xz", &["signals"]))
        .files(source.c_files("xz/src/common", &[]));
    for part in LIBRARY {
        let directory = format!("xz/src/liblzma/{part}");
        build
            .include(source.path(&directory))
            .files(source.c_files(&directory, &["gen.c", "_small", "_mt", "outqueue"]));
    }
    link(&build, 1);
}
