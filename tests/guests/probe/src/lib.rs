//! The probe as an agent: each message is a script, and the reply is its result.

mod probe;
mod script;

cohab_guest::agent!({
    let mut probe = probe::Probe::default();
    move |request: cohab_guest::Request| {
        probe.sender = request.sender;
        probe.run(&request.text)
    }
});
