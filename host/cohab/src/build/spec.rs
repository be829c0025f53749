//! What to build, and what a build reports.

use std::path::PathBuf;
use std::time::Duration;

use crate::sandbox::{LimitsSpec, NetworkSpec};

/// A Dockerfile to build, for [`Host::build_image`](crate::Host::build_image).
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (store, context) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # let (host, context) = (cohab::Host::builder().image_store(store.path()).build()?, context.path());
/// std::fs::write(context.join("Dockerfile"), "FROM scratch\nARG DIR\nWORKDIR $DIR")?;
/// let mut build = cohab::ImageBuild::new(context);
/// build.args.push(("DIR".into(), "/app".into()));
/// let image = host.build_image(build).await?;
/// assert_eq!(host.image_config(&image).await?.working_dir.as_deref(), Some("/app"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImageBuild {
    /// The directory that `COPY` and `ADD` read, and that a relative path in `FROM` starts from.
    pub context: PathBuf,
    /// The Dockerfile, if it is not `Dockerfile` in the context.
    pub file: Option<PathBuf>,
    /// Values for `ARG`. Each name must be declared.
    pub args: Vec<(String, String)>,
    /// The stage to build, if it is not the last.
    pub target: Option<String>,
    /// What `RUN` may reach.
    pub network: NetworkSpec,
    /// The limits of each `RUN` that differ from a build's defaults.
    pub limits: LimitsSpec,
    /// A name to store the image under.
    pub tag: Option<String>,
    /// How long the whole build may take.
    pub timeout: Option<Duration>,
    /// Whether every step runs again, even if it is cached.
    pub rebuild: bool,
    /// Whether the Dockerfile is kept from naming `host`, or a path outside its context, as an
    /// image. Set it for a Dockerfile that comes with a task.
    pub confined: bool,
}

impl ImageBuild {
    /// Builds `Dockerfile` in the directory `context`, with no network.
    pub fn new(context: impl Into<PathBuf>) -> Self {
        Self {
            context: context.into(),
            file: None,
            args: Vec::new(),
            target: None,
            network: NetworkSpec::default(),
            limits: LimitsSpec::default(),
            tag: None,
            timeout: None,
            rebuild: false,
            confined: false,
        }
    }
}

/// What a build is doing. A step that is cached reports nothing.
///
/// ```
/// let host = cohab::Host::builder().on_build_progress(|progress| {
///     if let cohab::BuildProgress::Step(step) = progress {
///         eprintln!("{step}");
///     }
/// });
/// # host.pool(false).build()?;
/// # Ok::<(), cohab::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BuildProgress<'a> {
    /// A `RUN` starts. This is its file, its line and the start of its text.
    Step(&'a str),
    /// A line that a `RUN` wrote. It may hold control characters.
    Output(&'a str),
}
