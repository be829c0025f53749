fn main() {
    ports_runtime::run()
}
