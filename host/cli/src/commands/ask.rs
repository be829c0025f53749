//! `cohab ask`

use std::io::{self, IsTerminal};

use anyhow::{Context as _, Result, bail, ensure};
use clap::ValueHint;
use cohab::Stdout;
use tokio::io::AsyncReadExt;

use crate::context::Context;
use crate::flags::SandboxFlags;
use crate::{exit, terminal};

#[derive(clap::Args)]
#[command(override_usage = "cohab ask [OPTIONS] <PROGRAM> <MESSAGE>")]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxFlags,

    /// A path or a bundled program's name, then the message, or `-` to read it from stdin
    #[arg(value_names = ["PROGRAM", "MESSAGE"], required = true, num_args = 1.., trailing_var_arg = true, value_hint = ValueHint::FilePath)]
    words: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let flags = &args.sandbox;
    let [name, message] = args.words.as_slice() else {
        bail!("`cohab ask` takes its flags, then a program, then one message in quotes");
    };
    let host = flags.host(context)?;
    let program = flags.program(&host, name, context).await?;
    ensure!(
        program.is_agent(),
        "{name} is a process, not an agent: run it with `cohab exec`"
    );
    let session = flags.open(&host, context).await?;
    let sandbox = session.sandbox();
    let job = async {
        let message = match message.as_str() {
            "-" => read_message(sandbox.limits().message).await?,
            _ => message.clone(),
        };
        let launch = flags.with_secrets(sandbox.view().launch(name));
        let launch = launch.stdout(Stdout::Stream).merge_stderr();
        let agent = launch.agent().await.map_err(exit::from_guest)?;

        // Stdout is for the reply alone.
        let output = agent.stdio().take_stdout();
        let show_output = async {
            if let Some(mut output) = output
                && tokio::io::copy(&mut output, &mut tokio::io::stderr())
                    .await
                    .is_err()
            {
                // If stderr fails, keep draining the output so that the agent can still reply.
                let _ = tokio::io::copy(&mut output, &mut tokio::io::sink()).await;
            }
        };
        let converse = async {
            let reply = agent.ask(message).await;
            agent.stop().await;
            reply.map_err(exit::from_guest)
        };
        tokio::join!(converse, show_output).0
    };
    let mut reply = session.supervise(job).await?;
    if io::stdout().is_terminal() {
        reply = terminal::printable(&reply);
    }
    terminal::print(reply.strip_suffix('\n').unwrap_or(&reply))?;
    Ok(0)
}

async fn read_message(limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    let mut stdin = tokio::io::stdin().take(limit.saturating_add(1));
    let read = stdin.read_to_end(&mut bytes).await;
    ensure!(
        read.context("cannot read the message from stdin")? as u64 <= limit,
        "stdin is over the `message` limit of {limit} bytes; raise it with --limit message=…"
    );
    String::from_utf8(bytes).context("the message on stdin is not UTF-8")
}
