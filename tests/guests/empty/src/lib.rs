//! An agent that answers with the message.

cohab_guest::agent!(|request: cohab_guest::Request| Ok(request.text));
