//! Commands about the sandbox itself. It has one user, who may do everything, and one thread a guest.

use std::io;

use cohab_guest::{Agent, context};
use uucore::error::UResult;

use crate::cli::{Arguments, fail};

pub fn describe() -> UResult<()> {
    let name = uucore::util_name();
    let arguments = Arguments::parse(
        if name == "id" {
            &["u,user", "g,group", "G,groups", "n,name"]
        } else {
            &[]
        },
        1,
    );
    if let [operand, ..] = arguments.operands()[..] {
        return fail(format!("extra operand '{operand}'"));
    }
    let chosen = match name {
        "id" => arguments.in_order(&["user", "group", "groups"]).len(),
        _ => 0,
    };
    if chosen > 1 || (name == "id" && chosen == 0 && arguments.has("name")) {
        return fail("choose one of -u, -g and -G");
    }
    println!(
        "{}",
        match name {
            "hostname" => "sandbox",
            "nproc" => "1",
            "id" if chosen == 0 => "uid=0(root) gid=0(root) groups=0(root)",
            "id" if !arguments.has("name") => "0",
            _ => "root",
        }
    );
    Ok(())
}

/// `ask NAME [MESSAGE]` prints the answer of an agent that the sandbox's owner published.
pub fn ask() -> UResult<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (name, message) = match &arguments[..] {
        [name] => (name, io::read_to_string(io::stdin())?),
        [name, message] => (name, message.clone()),
        _ => {
            return fail(format!(
                "usage: ask NAME [MESSAGE]; the agents are: {}",
                context::agents().join(", ")
            ));
        }
    };
    let answer = Agent::find(name)
        .and_then(|agent| agent.ask(&message))
        .or_else(fail)?;
    println!("{}", answer.strip_suffix('\n').unwrap_or(&answer));
    Ok(())
}
