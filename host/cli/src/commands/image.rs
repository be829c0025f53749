//! `cohab image`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Subcommand, ValueHint};
use cohab_images::{Item, Removed, Source, Store, is_component};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::image_build;
use crate::context::Context;
use crate::help::examples;
use crate::pull_progress::progress_bar;
use crate::{exit, terminal};

const SHORT_DIGEST: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Pull or import images, even if they are stored, and print their digests
    #[command(after_help = examples!("cohab image pull python:3.13"))]
    Pull {
        /// Registry references, archives, directories, or components named oci://REFERENCE
        #[arg(value_name = "IMAGE", required = true, value_hint = ValueHint::AnyPath)]
        images: Vec<String>,
    },
    /// Write an image as an OCI archive, and print its digest
    #[command(after_help = examples!("cohab image save python:3.13 -o python.tar"))]
    Save {
        /// A stored image's name or digest, or a path
        #[arg(value_hint = ValueHint::AnyPath)]
        image: String,
        /// The archive, a tar file without compression
        #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
        output: PathBuf,
    },
    /// Send an image to a registry, and print a reference to exactly what was sent
    #[command(after_help = examples!("cohab image push my-task registry.example.com/team/my-task:v1"))]
    Push {
        /// A stored image's name or digest, or a path
        #[arg(value_hint = ValueHint::AnyPath)]
        image: String,
        /// Where to, as REGISTRY/NAME[:TAG]. The default is IMAGE, if that holds a `/`
        reference: Option<String>,
    },
    /// Build a Dockerfile, and print the image's digest
    #[command(after_help = examples!("cohab image build . -t my-task --allow '*'"))]
    Build(Box<image_build::Args>),
    /// List the stored images and components
    #[command(after_help = examples!("cohab image ls --json"))]
    Ls,
    /// Remove images that no sandbox is using
    #[command(after_help = examples!("cohab image rm python:3.13"))]
    Rm {
        /// Names or digests, as `ls` shows them
        #[arg(value_name = "IMAGE", required = true, value_hint = ValueHint::AnyPath)]
        images: Vec<String>,
    },
    /// Remove the images that have no name, cached ones unused for a week, and unneeded layers
    #[command(after_help = examples!("cohab image prune --all"))]
    Prune {
        /// Remove every image that no sandbox is using
        #[arg(short, long)]
        all: bool,
    },
}

pub async fn run(args: Args, context: &Context) -> Result<u8> {
    let store = Store::from_env()?.with_progress(progress_bar());
    let working = async {
        match &args.command {
            Command::Pull { images } => pull(&store, images, args.json).await,
            Command::Save { image, output } => save(&store, image, output, args.json).await,
            Command::Push { image, reference } => {
                push(&store, image, reference.as_deref(), args.json).await
            }
            Command::Build(build) => image_build::run(build, args.json, context).await,
            Command::Ls => list(&store.list().await?, args.json),
            Command::Rm { images } => remove(&store, images, args.json).await,
            Command::Prune { all: true } => report(&store.prune_all().await?, args.json),
            Command::Prune { all: false } => report(&store.prune().await?, args.json),
        }
    };
    context.unless_stopped(working).await
}

async fn pull(store: &Store, images: &[String], json: bool) -> Result<u8> {
    let mut code = 0;
    for name in images {
        let pulled = async {
            if is_component(name) {
                return Ok(store.pull_component(name).await?);
            }
            match name.parse()? {
                Source::Host => bail!("`host` is this machine, so there is nothing to pull"),
                source => Ok(*store.pull(&source).await?.digest()),
            }
        };
        match pulled.await {
            Ok(digest) if json => terminal::print(json!({ "name": name, "digest": digest }))?,
            Ok(digest) => terminal::print(digest)?,
            Err(error) => {
                terminal::note(error);
                code = exit::OWN_ERROR;
            }
        }
    }
    Ok(code)
}

async fn save(store: &Store, image: &str, output: &Path, json: bool) -> Result<u8> {
    if output == Path::new("-") {
        bail!("an archive cannot be written to stdout; give --output a file");
    }
    let digest = store.save(&image.parse()?, output).await?;
    match json {
        true => terminal::print(json!({ "name": image, "digest": digest }))?,
        false => terminal::print(digest)?,
    }
    Ok(0)
}

async fn push(store: &Store, image: &str, to: Option<&str>, json: bool) -> Result<u8> {
    let source = image.parse()?;
    let to = match (to, &source) {
        (Some(to), _) => to.parse()?,
        // A snapshot called `demo` would otherwise go to Docker Hub's `library/demo`.
        (None, Source::Registry(own)) if image.contains('/') => own.clone(),
        (None, _) => bail!("say where to push it, as in `registry.example.com/name:tag`"),
    };
    let sent = store.push(&source, &to).await?.to_string();
    match json {
        true => terminal::print(json!({ "name": image, "reference": sent }))?,
        false => terminal::print(sent)?,
    }
    Ok(0)
}

fn list(items: &[Item], json: bool) -> Result<u8> {
    let added = |item: &Item| humantime::format_rfc3339_seconds(item.added).to_string();
    if json {
        let objects = items.iter().map(|item| {
            json!({
                "digest": item.digest,
                "kind": if item.component { "component" } else { "image" },
                "names": item.names,
                "bytes": item.bytes,
                "added": added(item),
                "in_use": item.in_use,
                "cached": item.cached,
            })
        });
        return terminal::print(Value::from_iter(objects)).map(|()| 0);
    }
    let row = |[digest, size, added, in_use, name]: [&str; 5]| {
        terminal::print(format_args!(
            "{digest:SHORT_DIGEST$}  {size:>11}  {added:20}  {in_use:6}  {name}"
        ))
    };
    row(["DIGEST", "SIZE", "ADDED", "IN USE", "NAME"])?;
    for item in items {
        let (digest, size) = (item.digest.hex(), HumanBytes(item.bytes).to_string());
        let in_use = if item.in_use { "yes" } else { "no" };
        let unnamed = if item.cached { "(cached)" } else { "-" };
        let unnamed = item.names.is_empty().then_some(unnamed);
        for name in item.names.iter().map(String::as_str).chain(unnamed) {
            let name = terminal::printable(name);
            row([&digest[..SHORT_DIGEST], &size, &added(item), in_use, &name])?;
        }
    }
    Ok(0)
}

async fn remove(store: &Store, images: &[String], json: bool) -> Result<u8> {
    let (mut total, mut code) = (Removed::default(), 0);
    for name in images {
        match store.remove(name).await {
            Ok(removed) => {
                total.names.extend(removed.names);
                total.digests.extend(removed.digests);
                total.bytes += removed.bytes;
            }
            Err(error) => {
                terminal::note(error);
                code = exit::OWN_ERROR;
            }
        }
    }
    if code == 0 || total != Removed::default() {
        report(&total, json)?;
    }
    Ok(code)
}

fn report(removed: &Removed, json: bool) -> Result<u8> {
    if json {
        terminal::print(json!({
            "names": removed.names,
            "digests": removed.digests,
            "bytes": removed.bytes,
        }))?;
        return Ok(0);
    }
    for name in &removed.names {
        terminal::print(format_args!("forgot {}", terminal::printable(name)))?;
    }
    for digest in &removed.digests {
        terminal::print(format_args!("deleted {digest}"))?;
    }
    terminal::print(format_args!("freed {}", HumanBytes(removed.bytes)))?;
    Ok(0)
}
