fn main() {
    // An output file is private until it is whole and has the mode of its input.
    cohab_guest::modes::set_umask(0o077);
    ports_runtime::run()
}
