//! `cohab exec`

use anyhow::{Context as _, Result, ensure};
use clap::ValueHint;
use cohab::{Stdin, Stdout};

use crate::context::Context;
use crate::exit;
use crate::flags::{SandboxFlags, UserFlag};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    user: UserFlag,

    /// A path, or the name of a bundled program or of one in the image, then the guest's own arguments
    #[arg(value_names = ["PROGRAM", "ARGS"], required = true, num_args = 1.., trailing_var_arg = true, value_hint = ValueHint::FilePath)]
    command: Vec<String>,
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
        let launch = session.sandbox().view().launch(name).args(guest_args);
        let launch = launch
            .stdin(Stdin::Inherit)
            .stdout(Stdout::Inherit)
            .stderr(Stdout::Inherit);
        let process = flags.with_secrets(args.user.apply(launch)).process().await;
        process
            .map_err(exit::from_guest)?
            .wait()
            .await
            .map_err(exit::from_guest)
    };
    session.supervise(job).await
}
