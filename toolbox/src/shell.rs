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

/// What a shell tool can run and reach.
pub struct ShellFacts {
    /// The commands of a sandbox that has no native programs. None for one that has.
    pub programs: Option<Vec<String>>,
    pub allow: Vec<String>,
    pub block: Vec<String>,
}

/// What a model is told of a shell that lasts from call to call.
pub const SESSION: &str = "All calls share one shell with an empty stdin, so variables, `cd` and \
    background jobs (`command &`) last. What a job writes comes with the next call's output.";

/// What starts the output of a session's first command after its shell has ended.
pub const NEW_SHELL: &str = "[the last shell had ended, so this ran in a new one]\n";

impl ShellFacts {
    /// For a tool whose every call is a new shell.
    pub fn describe(&self) -> String {
        self.describe_with(match self.programs {
            None => {
                "Each call is a new shell with an empty stdin: files and background jobs last, \
                 but variables and `cd` do not."
            }
            Some(_) => {
                "Each call is a new shell with an empty stdin: files last, but variables, `cd` \
                 and background jobs do not. At its end a call stops the jobs whose stdout and \
                 stderr are redirected, and waits for the others."
            }
        })
    }

    /// For a tool whose calls share a shell.
    pub fn describe_session(&self) -> String {
        self.describe_with(SESSION)
    }

    fn describe_with(&self, lifetime: &str) -> String {
        let (kind, programs) = match &self.programs {
            None => (
                "Linux",
                "Traffic leaves only through the proxy in HTTP_PROXY and HTTPS_PROXY.".into(),
            ),
            Some(programs) => ("WebAssembly", describe_programs(programs)),
        };
        format!(
            "Runs a bash command in a {kind} sandbox and returns its stdout and stderr together. \
             {lifetime} The middle of long output is cut. {programs} {}",
            describe_network(&self.allow, &self.block)
        )
    }
}

fn describe_programs(programs: &[String]) -> String {
    // The bundled programs that are agents, and so no commands.
    let commands = (programs.iter()).filter(|name| !matches!(&***name, "llm" | "demo-survey"));
    format!(
        "There are no native binaries, so no compiler, and pip installs only pure Python. \
         Programs, beside bash's builtins: {}.",
        Vec::from_iter(commands.map(String::as_str)).join(" ")
    )
}

/// A command's output and how it ended: with an exit code, or else for the reason given.
pub fn command_result(output: String, end: Result<u8, String>) -> ToolResult {
    match end {
        Ok(0) if output.is_empty() => Ok("[no output]".into()),
        Ok(0) => Ok(output),
        Ok(code) => Err(with_note(output, &format!("exit code {code}"))),
        Err(reason) => Err(with_note(output, &reason)),
    }
}

/// `output`, and then `note` in brackets on a line of its own.
pub fn with_note(mut output: String, note: &str) -> String {
    if !output.is_empty() && !output.ends_with('\n') {
        output.push('\n');
    }
    format!("{output}[{note}]")
}
