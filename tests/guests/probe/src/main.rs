//! The probe as a process: its arguments are a script, and it prints the result.

mod probe;
mod script;

fn main() {
    cohab_guest::program::run(|| {
        let script = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
        match probe::Probe::default().run(&script) {
            Ok(result) => {
                print!("{result}");
                0
            }
            Err(error) => {
                eprint!("{error}");
                1
            }
        }
    })
}
