//! `cohab image build`

use std::path::PathBuf;

use anyhow::Result;
use clap::ValueHint;
use cohab::{BuildProgress, ImageBuild};
use serde_json::json;

use crate::context::Context;
use crate::flags::{LimitFlags, ProxyFlag, variable};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The directory that COPY and ADD read
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath)]
    context: PathBuf,

    /// Store the image under this name
    #[arg(short, long, value_name = "NAME")]
    tag: Option<String>,

    /// The Dockerfile, if it is not DIR/Dockerfile
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,

    /// Give an ARG a value, or that of the host's variable
    #[arg(long, value_name = "KEY[=VALUE]")]
    build_arg: Vec<String>,

    /// Build this stage, and not the last
    #[arg(long, value_name = "STAGE")]
    target: Option<String>,

    /// Run every step again, even if it is cached
    #[arg(long, visible_alias = "no-cache")]
    rebuild: bool,

    /// Do not show the steps and their output
    #[arg(short, long)]
    quiet: bool,

    /// Let RUN reach `[scheme://]host[:port]`, `*.domain`, an address, a range or `*`
    #[arg(long, value_name = "RULE", help_heading = "Network")]
    allow: Vec<String>,

    /// Block a host, address or range, whatever is allowed
    #[arg(long, value_name = "RULE", help_heading = "Network")]
    block: Vec<String>,

    /// Also trust the certificates in a PEM file
    #[arg(long, value_name = "FILE", help_heading = "Network")]
    ca: Vec<PathBuf>,

    #[command(flatten)]
    proxy: ProxyFlag,

    #[command(flatten)]
    limits: LimitFlags,
}

pub async fn run(args: &Args, json: bool, context: &Context) -> Result<u8> {
    let mut build = ImageBuild::new(&args.context);
    build.file.clone_from(&args.file);
    build.tag.clone_from(&args.tag);
    build.target.clone_from(&args.target);
    build.rebuild = args.rebuild;
    build.network.allow.clone_from(&args.allow);
    build.network.block.clone_from(&args.block);
    build.network.ca.clone_from(&args.ca);
    build.network.proxy.clone_from(&args.proxy.url);
    for flag in &args.build_arg {
        build.args.extend(variable("--build-arg", flag)?);
    }
    for (limit, text) in args.limits.given() {
        build.limits.set(limit, text)?;
    }
    let is_quiet = args.quiet;
    let host = context.host_builder(1).pool(false);
    let host = host.on_build_progress(move |progress| match progress {
        BuildProgress::Step(step) if !is_quiet => terminal::note(step),
        BuildProgress::Output(line) if !is_quiet => terminal::quote(line),
        _ => {}
    });
    let digest = host.build()?.build_image(build).await?;
    match json {
        true => terminal::print(json!({ "name": args.tag, "digest": digest }))?,
        false => terminal::print(digest)?,
    }
    Ok(0)
}
