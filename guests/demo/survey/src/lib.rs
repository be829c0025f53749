//! Counts the lines in a directory. One program plays two parts, told apart by its environment.

mod coordinator;
mod environment;
mod worker;

use cohab_guest::{Answer, Request};

use environment::variable;

fn answer(request: Request) -> Answer {
    match variable("ROLE")?.as_str() {
        "coordinator" => coordinator::survey(&request.text),
        "worker" => worker::measure_all(&request.text),
        other => Err(format!("ROLE is {other:?}, not coordinator or worker").into()),
    }
}

cohab_guest::agent!(answer);
