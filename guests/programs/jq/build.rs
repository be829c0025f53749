use ports_build::{Source, c_compiler, link};

/// What jq's configure script would find.
const PRESENT: &str = "ALLOCA_H ATEXIT GETENTROPY GETTIMEOFDAY GMTIME_R ISATTY LIBONIG LOCALTIME_R \
    MEMMEM PTHREAD_KEY_CREATE PTHREAD_ONCE SETENV STRFTIME TIMEGM TM_TM_GMT_OFF \
    ACOS ACOSH ASIN ASINH ATAN ATAN2 ATANH CBRT CEIL COPYSIGN COS COSH DREM ERF ERFC EXP EXP10 EXP2 \
    EXPM1 FABS FDIM FLOOR FMA FMAX FMIN FMOD FREXP HYPOT ILOGB J0 J1 JN LDEXP LGAMMA LGAMMA_R LOG \
    LOG10 LOG1P LOG2 LOGB MODF NEARBYINT NEXTAFTER NEXTTOWARD POW REMAINDER RINT ROUND SCALB \
    SCALBLN SCALBN SIGNIFICAND SIN SINH SQRT TAN TANH TGAMMA TRUNC Y0 Y1 YN GAMMA";

/// The parts of Oniguruma that jq, which is all UTF-8, needs.
const ONIGURUMA: &str = "ascii regcomp regenc regerror regexec regparse regsyntax st unicode \
    unicode_fold1_key unicode_fold2_key unicode_fold3_key unicode_unfold_key utf8";

fn main() {
    println!("cargo::rerun-if-changed=compatible.jq");
    let source = Source::copy("JQ_SOURCE", ".");
    configure(&source);
    keep_old_results(&source);
    keep_old_colors(&source);

    // Flush before reading, so that the output for earlier input does not wait for a slow producer.
    let reading = "while (!(res = fgets(";
    let flush =
        "size_t __freadahead(FILE *); if (!__freadahead(state->current_input)) fflush(stdout);";
    source.replace("src/util.c", reading, &format!("{flush} {reading}"));

    let mut build = c_compiler();
    for name in PRESENT.split_whitespace() {
        build.define(&format!("HAVE_{name}"), "1");
    }
    for name in ONIGURUMA.split_whitespace() {
        build.file(source.path(&format!("vendor/oniguruma/src/{name}.c")));
    }
    build
        .define("IEEE_8087", "1")
        .define("USE_DECNUM", "1")
        .define("gamma", "lgamma")
        .define("strftime", "port_strftime")
        // For jq's own `strptime`, which knows more formats than wasi-libc's.
        .define("tzset()", "")
        .define("tzname", r#"((char *[]){"UTC", "UTC"})"#)
        .includes([".", "src", "vendor", "vendor/oniguruma/src"].map(|part| source.path(part)))
        .file(source.path("vendor/decNumber/decContext.c"))
        .file(source.path("vendor/decNumber/decNumber.c"))
        .files(source.c_files("src", &["inject_errors"]));
    // The stack is large enough to print the most deeply nested input.
    link(build.define("MAX_PARSING_DEPTH", "4000"), 8);
}

/// Writes the files that jq's own build would.
fn configure(source: &Source) {
    let builtins = source.read("src/builtin.jq") + include_str!("compatible.jq");
    let bytes: String = builtins.bytes().map(|byte| format!("{byte},")).collect();
    source.write("src/builtin.inc", &bytes);
    source.write(
        "src/config_opts.inc",
        r#"#define JQ_CONFIG "--host=wasm32-wasip2""#,
    );
    let found = "HAVE_ALLOCA_H 1, HAVE_STDINT_H 1, HAVE_INTTYPES_H 1, HAVE_SYS_TYPES_H 1, \
        SIZEOF_INT 4, SIZEOF_LONG 4, SIZEOF_LONG_LONG 8, SIZEOF_VOIDP 4";
    let lines: String = found
        .split(", ")
        .map(|pair| format!("#define {pair}\n"))
        .collect();
    source.write("vendor/oniguruma/src/config.h", &lines);
}

/// Keeps jq 1.6's results where later versions would silently give scripts different ones.
fn keep_old_results(source: &Source) {
    // `1.0` prints as `1`. Only an integer that a double may not hold keeps its digits.
    let exact = "return jvp_literal_number_new(literal);";
    let double = r#"char *end;
        double number = jvp_strtod(tsd_dtoa_context_get(), literal, &end);
        int is_long_integer = strlen(literal) > 15 && !strpbrk(literal, ".eE");
        if (end != literal && !*end && !is_long_integer) return jv_number(number);"#;
    source.replace("src/jv.c", exact, &format!("{double} {exact}"));

    let kept = r#"(URI_UNRESERVED[c] || (c && strchr("!*'()", c)))"#;
    source.replace("src/builtin.c", "URI_UNRESERVED[c]", kept);

    // A string times 0 is null, and times 0.5 it is itself.
    let count = "d <= 0 || isnan(d) ? -1 : d < 1 ? 1";
    source.replace("src/builtin.c", "d < 0 || isnan(d) ? -1", count);

    let parse_error = "\n        fprintf(stderr, \"jq: parse error";
    let old = format!("ret = JQ_ERROR_UNKNOWN;{parse_error}");
    source.replace("src/main.c", &old, &format!("ret = 4;{parse_error}"));

    let message = r#"jv_get_kind(k) == JV_KIND_STRING ? "Cannot index %s with %s %s" : "Cannot index %s with %s""#;
    source.replace("src/jv_aux.c", r#""Cannot index %s with %s (%s)""#, message);
}

/// `-C` writes the escape sequences of jq 1.6.
fn keep_old_colors(source: &Source) {
    const TO: &str = "F, S, flags & JV_PRINT_ISATTY";
    let edit = |old: &str, new: &str| source.replace("src/jv_print.c", old, new);
    let paint = |color: &str| format!("if (color) put_str({color}, {TO});");
    let (own, reset) = (paint("color"), paint("COLRESET"));

    edit(r#"COL("0;90")"#, r#"COL("1;30")"#);
    edit(r#"COL("1;34")"#, r#"COL("34;1")"#);
    for (is_later, member) in [("i!=0", "elem"), ("!first", "value")] {
        let comma = format!("put_char(',', {TO});");
        let old =
            format!("({is_later}) {{\n        {own}\n        {comma}\n      }}\n      {reset}");
        edit(&old, &format!("({is_later}) {comma}"));
        let dump = format!("jv_dump_term(C, {member}, flags, indent + 1, F, S);");
        edit(&dump, &format!("{dump} {own}"));
    }
    let key = paint("FIELD_COLOR");
    edit(&key, &format!("{reset} {key}"));
    let (colon, space) = (
        format!("put_char(':', {TO});"),
        format!("put_char(' ', {TO});\n      }}"),
    );
    let space = format!("\n      if (flags & JV_PRINT_PRETTY) {{\n        {space}");
    edit(
        &format!("{colon}\n      {reset}{space}"),
        &format!("{colon}{space} {reset}"),
    );
}
