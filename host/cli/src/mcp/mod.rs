//! `cohab mcp`: one sandbox, as the tools of an MCP server on stdio.

mod agents;
mod faults;
mod files;
mod server;
mod shell;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;

use self::agents::AgentTool;
use self::faults::Faults;
use self::server::Server;
use self::shell::Shell;
use crate::context::Context;
use crate::flags::{SandboxFlags, UserFlag};

/// How long calls may go on once stdin has ended. Clients send SIGTERM after as little as 2 s,
/// which is less than rmcp would wait.
const LAST_CALLS: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    user: UserFlag,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let (flags, user) = (args.sandbox, args.user);
    let host = flags.host(context)?;
    let mut commands = host.bundled();
    let mut agents = Vec::new();
    for (name, _) in &flags.programs {
        if flags.program(&host, name, context).await?.is_agent() {
            agents.push(AgentTool::new(name)?);
        } else {
            commands.push(name.clone());
        }
    }
    let session = Arc::new(flags.open(&host, context).await?);
    let faults = Faults::default();
    let job = async {
        let shell = Shell::new(session.sandbox(), &commands, &flags, user);
        let secrets = flags.secret_names().into_iter().map(String::from).collect();
        let server = Server::new(session.clone(), faults.clone(), secrets, shell, agents)?;
        serve(server).await
    };
    session.supervise(job).await?;
    faults.check()?;
    Ok(0)
}

async fn serve(server: Server) -> Result<()> {
    let (mut feed, input) = tokio::io::duplex(64 * 1024);
    let forward_stdin = async move {
        let copied = tokio::io::copy(&mut tokio::io::stdin(), &mut feed).await;
        drop(feed);
        tokio::time::sleep(LAST_CALLS).await;
        copied.map(drop).context("cannot read stdin")
    };
    let converse = async {
        match server.serve((input, tokio::io::stdout())).await {
            Ok(service) => Ok(service.waiting().await.map(drop)?),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error).context("the MCP client did not start properly"),
        }
    };
    tokio::select! {
        result = converse => result,
        result = forward_stdin => result,
    }
}
