use ports_build::{Source, c_compiler, link};

const FEATURES: [&str; 11] = [
    "SQLITE_WASI",
    "SQLITE_ENABLE_DBSTAT_VTAB",
    "SQLITE_ENABLE_FTS3_PARENTHESIS",
    "SQLITE_ENABLE_FTS4",
    "SQLITE_ENABLE_FTS5",
    "SQLITE_ENABLE_MATH_FUNCTIONS",
    "SQLITE_ENABLE_RTREE",
    "SQLITE_SOUNDEX",
    "SQLITE_USE_URI",
    "HAVE_LOCALTIME_R",
    "HAVE_UTIME",
];

fn main() {
    let source = Source::copy("SQLITE3_SOURCE", "source");

    // See src/locks.rs and src/stdout.rs.
    let library = "sqlite3.c";
    let take = "int take_lock(const char *); rc = take_lock(zLockFile)";
    source.replace(library, "rc = osMkdir(zLockFile, 0777)", take);
    let release = "int release_lock(const char *); rc = release_lock(zLockFile)";
    source.replace(library, "rc = osRmdir(zLockFile)", release);
    println!("cargo::rustc-link-arg=--wrap=writev");

    // A journal holds the database's data, so it gets the database's permissions.
    let is_journal = "(flags & (SQLITE_OPEN_WAL|SQLITE_OPEN_MAIN_JOURNAL))!=0 ){";
    let copy = "port_copy_mode(sqlite3_filename_database(zName), zName);";
    let (old, new) = (
        format!("openMode && {is_journal}"),
        format!("isCreate && {is_journal} {copy}"),
    );
    source.replace(library, &old, &new);

    // These locks keep out other readers too, so a short wait is usual.
    let opened = "sqlite3_shathree_init(p->db, 0, 0);";
    let waiting = format!("sqlite3_busy_timeout(p->db, 5000); {opened}");
    source.replace("shell.c", opened, &waiting);
    // Another program may wait for the answer before it sends the next statement.
    let reading = "zResult = local_getline(zPrior, in);";
    source.replace("shell.c", reading, &format!("fflush(stdout); {reading}"));

    let mut build = c_compiler();
    for feature in FEATURES {
        build.define(feature, "1");
    }
    // A sandbox may have no directory for temporary files.
    build.define("SQLITE_TEMP_STORE", "2");
    link(build.opt_level_str("s").files(source.c_files(".", &[])), 2);
}
