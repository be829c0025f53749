use ports_build::{Source, c_compiler, link};

fn main() {
    let source = Source::copy("BZIP2_SOURCE", "bzip2-1.0.8");
    source.replace(
        "bzip2.c",
        "fchmod ( fd, fileMetaInfo.st_mode )",
        "port_copy_mode(inName, outName)",
    );
    let other_programs = ["bzip2recover", "dlltest", "mk251", "spewG", "unzcrash"];
    link(
        c_compiler()
            // The files of a sandbox have one owner.
            .define("fchown(...)", "0")
            .files(source.c_files(".", &other_programs)),
        1,
    );
}
