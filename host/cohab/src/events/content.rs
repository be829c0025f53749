//! Bounds what an event holds of arguments and messages, when the owner asks for those.

const MAX_TEXT: usize = 16 << 10;
const MAX_ARGUMENTS: usize = 256;

/// `text`, or its start and the number of bytes that are left out.
pub(crate) fn logged_text(text: &str) -> String {
    cut(text, MAX_TEXT)
}

/// The arguments to log, cut so that together they are no longer than one logged text.
pub(crate) fn logged_arguments(args: &[String]) -> Vec<String> {
    let (mut logged, mut room) = (Vec::new(), MAX_TEXT);
    for (count, arg) in args.iter().enumerate() {
        if room == 0 || count == MAX_ARGUMENTS {
            logged.push(format!("[... {} arguments cut ...]", args.len() - count));
            break;
        }
        logged.push(cut(arg, room));
        room = room.saturating_sub(arg.len());
    }
    logged
}

fn cut(text: &str, limit: usize) -> String {
    match text.split_at(text.floor_char_boundary(limit)) {
        (all, "") => all.into(),
        (start, rest) => format!("{start}[... {} bytes cut ...]", rest.len()),
    }
}
