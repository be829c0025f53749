//! `cohab exec`

use anyhow::{Context as _, Result, ensure};
use clap::ValueHint;
use cohab::{Stdin, Stdout};

use crate::context::Context;
use crate::exit;
use crate::flags::{SandboxFlags, UserFlag};
use crate::interactive::{self, Interactive};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    user: UserFlag,

    /// Give a program of the image a terminal; `auto` does if cohab itself is at one
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    terminal: When,

    /// A path, or the name of a bundled program or of one in the image, then the guest's own arguments
    #[arg(value_names = ["PROGRAM", "ARGS"], required = true, num_args = 1.., trailing_var_arg = true, value_hint = ValueHint::FilePath)]
    command: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum When {
    Auto,
    Always,
    Never,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let flags = &args.sandbox;
    let (name, guest_args) = args.command.split_first().context("no program was given")?;
    let host = flags.host(context)?;
    if !flags.leaves_to_image(name) {
        let program = flags.program(&host, name, context).await?;
        ensure!(
            program.is_process(),
            "{name} is an agent, not a process: send it a message with `cohab ask`"
        );
    }
    let session = flags.open(&host, context).await?;
    let job = async {
        let view = session.sandbox().view();
        let is_native = async || {
            view.launch(name)
                .is_native()
                .await
                .map_err(exit::from_guest)
        };
        let wants_terminal = match args.terminal {
            When::Auto => interactive::is_at_terminal() && is_native().await?,
            When::Always => true,
            When::Never => false,
        };
        // The host reads stdin ahead for a native process, even one that wants no input, and
        // reading the terminal would stop a background job.
        let stdin = match interactive::is_in_background() && is_native().await? {
            true => Stdin::Null,
            false => Stdin::Inherit,
        };
        let launch = (view.launch(name).args(guest_args))
            .stdin(stdin)
            .stdout(Stdout::Inherit)
            .stderr(Stdout::Inherit);
        let launch = flags.with_secrets(args.user.apply(launch));
        let code = if wants_terminal {
            let (terminal, launch) = Interactive::start(launch)?;
            async { terminal.wait(&launch.process().await?).await }.await
        } else {
            async { launch.process().await?.wait().await }.await
        };
        code.map_err(exit::from_guest)
    };
    session.supervise(job).await
}
