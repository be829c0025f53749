use std::env;

use ports_build::Source;

fn main() {
    let source = Source::copy("RG_SOURCE", "crates/core");
    // src/main.rs includes this file, and an inner doc comment is not allowed there.
    source.replace("main.rs", "/*!", "/*");
    source.replace("main.rs", "fn main()", "fn ripgrep_main()");

    let arguments = "flags/hiargs.rs";
    // A guest has one thread.
    source.replace(arguments, "= low.threads {", "= low.threads.and(Some(1)) {");
    source.replace(
        arguments,
        "grep::cli::is_readable_stdin()",
        "crate::stdio::has_input()",
    );
    // Paths get their colour only on Unix and Windows.
    let colors = "grep::printer::default_color_specs();";
    let with_paths = format!(r#"{colors} specs.push("path:fg:magenta".parse().unwrap());"#);
    source.replace(arguments, colors, &with_paths);

    let (search, reader) = ("search.rs", "crate::launch::Reader");
    source.replace(search, ".stdin(Stdio::from(File::open(path)?))", "");
    let preprocess = format!("{reader}::start(&cmd, path)");
    source.replace(search, "self.command_builder.build(&mut cmd)", &preprocess);
    let decompress = format!("{reader}::decompress(decomp_builder.get_matcher(), path)");
    source.replace(search, "decomp_builder.build(path)", &decompress);

    let filter = "if hay.is_file() && !crate::stdio::is_output(hay.path()) {";
    source.replace("haystack.rs", "if hay.is_file() {", filter);

    let directory = env::var("RG_SOURCE").expect("the source was copied from there");
    let (_, version) = directory
        .rsplit_once('-')
        .expect("its name ends in a version");
    let wanted = format!("Some({version:?})");
    source.replace(
        "flags/doc/version.rs",
        r#"option_env!("CARGO_PKG_VERSION")"#,
        &wanted,
    );
}
