//! `cohab mcp`: a sandbox for each client, as the tools of an MCP server.

mod agents;
mod catalog;
mod faults;
mod files;
mod http;
mod jobs;
mod message;
mod sandboxes;
mod server;
mod shell;
mod stdio;
mod tools;

use std::sync::Arc;

use anyhow::Result;

use self::catalog::Catalog;
use self::faults::Faults;
use self::http::HttpFlags;
use self::sandboxes::Sandboxes;
use self::server::Server;
use self::tools::Tools;
use crate::context::Context;
use crate::flags::{SandboxFlags, UserFlag};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sandbox: SandboxFlags,

    #[command(flatten)]
    user: UserFlag,

    #[command(flatten)]
    http: HttpFlags,
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let flags = args.sandbox;
    let guests = flags.spec()?.effective_limits().guests;
    let most_clients = args.http.most_clients();
    let host = context.host(guests.saturating_mul(most_clients.into()))?;
    let catalog = Arc::new(Catalog::new(&flags, args.user, &host, context).await?);
    let faults = Faults::default();
    if args.http.is_wanted() {
        let sandboxes = Sandboxes::new(flags, catalog, host, context, &faults, most_clients);
        http::serve(&args.http, Arc::new(sandboxes), context).await?;
    } else {
        let session = Arc::new(flags.open(&host, context).await?);
        let tools = Tools::new(catalog.clone(), session.clone(), faults.clone());
        let server = Server::with_sandbox(catalog, Arc::new(tools));
        session.supervise(stdio::serve(server)).await?;
    }
    faults.check()?;
    Ok(0)
}
