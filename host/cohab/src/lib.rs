//! A WebAssembly component host in which many agents work at once in one sandbox.
//!
//! A [`Host`] makes [`Sandbox`]es. A sandbox lends [`View`]s, each with its own environment, which
//! launch guests over the shared files: a [`Process`] runs to its exit, and an [`Agent`] answers
//! messages.
//!
//! ```
//! # #[tokio::main] async fn main() -> cohab::Result<()> {
//! let sandbox = cohab::Host::new()?.sandbox().create().await?;
//! let solver = sandbox.view().with_env([("ROLE", "solver")]);
//! let critic = sandbox.view().with_env([("ROLE", "critic")]);
//! let sign = ["-c", "echo $ROLE > $ROLE.txt"];
//! tokio::try_join!(solver.exec("sh", sign), critic.exec("sh", sign))?;
//! assert_eq!(sandbox.view().read("/critic.txt").await?, b"critic\n");
//! sandbox.close().await
//! # }
//! ```

mod build;
mod code;
mod engine;
mod env;
mod error;
mod events;
mod files;
mod host;
mod launch;
mod limit_name;
mod limits;
mod native;
mod network;
mod sandbox;
mod shell;
mod state;
mod streams;
mod supervisor;
mod sync;
mod wasi;
mod wasm;

pub use build::{BuildProgress, ImageBuild, ImageConfig};
pub use error::{Error, Result};
pub use events::{Event, Events};
pub use files::{Change, ChangeKind, DirEntry, FileKind, Metadata};
pub use host::{Host, HostBuilder};
pub use limits::{Limit, Limits};
pub use network::{Forward, Gate, Policy};
pub use sandbox::{
    Agent, Launch, LimitsSpec, MountSpec, NetworkSpec, Output, Process, Sandbox, SandboxBuilder,
    SandboxSpec, SecretSpec, Shell, Stdin, Stdio, Stdout, View,
};
pub use streams::{PipeReader, PipeWriter};
pub use supervisor::{Caller, Request};
#[cfg(feature = "linker")]
pub use wasm::GuestState;
pub use wasm::{Inspection, Program, ProgramSource};
#[cfg(feature = "linker")]
pub use wasmtime;
