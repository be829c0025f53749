use crate::ToolResult;

fn describe_network(allow: &[String], block: &[String]) -> String {
    match (allow, block) {
        ([], _) => "There is no network.".into(),
        (_, []) => format!("The network reaches only: {}.", allow.join(", ")),
        _ => format!(
            "The network reaches only: {}; but not: {}.",
            allow.join(", "),
            block.join(", ")
        ),
    }
}

/// What the `bash` tool can run and reach in a sandbox that has an image.
pub fn describe_image_shell(allow: &[String], block: &[String]) -> String {
    format!(
        "Runs a bash command in a Linux sandbox and returns its stdout and stderr together. \
         Each call is a new shell with an empty stdin: files and background jobs last, but \
         variables and `cd` do not. The middle of long output is cut. \
         Traffic leaves only through the proxy in HTTP_PROXY and HTTPS_PROXY. {}",
        describe_network(allow, block)
    )
}

/// What the `bash` tool can run and reach.
pub fn describe_shell(programs: &[String], allow: &[String], block: &[String]) -> String {
    let network = describe_network(allow, block);
    // The one bundled program that is an agent, and so no command.
    let commands = programs
        .iter()
        .map(String::as_str)
        .filter(|&name| name != "llm");
    format!(
        "Runs a bash command in a WebAssembly sandbox and returns its stdout and stderr together. \
         Each call is a new shell with an empty stdin: files last, but variables, `cd` and \
         background jobs do not. At its end a call stops the jobs whose stdout and stderr are \
         redirected, and waits for the others. The middle of long output is cut. \
         There are no native binaries, so no compiler, and pip installs only pure Python. \
         Programs, beside bash's builtins: {}. {network}",
        Vec::from_iter(commands).join(" ")
    )
}

/// A command's output and how it ended: with an exit code, or else for the reason given.
pub fn command_result(mut output: String, end: Result<u8, String>) -> ToolResult {
    let problem = match end {
        Ok(0) if output.is_empty() => return Ok("[no output]".into()),
        Ok(0) => return Ok(output),
        Ok(code) => format!("[exit code {code}]"),
        Err(reason) => format!("[{reason}]"),
    };
    if !output.is_empty() && !output.ends_with('\n') {
        output.push('\n');
    }
    Err(output + &problem)
}
