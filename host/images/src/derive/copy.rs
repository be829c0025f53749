//! Docker's rules for what a copy takes, and where that goes.

use std::io::Seek;
use std::path::{Path, PathBuf};

use super::archive::{self, is_archive};
use super::context::Context;
use super::files::{Files, ImageFiles, Node};
use super::patterns::below_root;
use super::plan::{Plan, new_node};
use super::selection::{Selected, Selection};
use crate::error::{Error, Result, quote};
use crate::image::Image;
use crate::import::Importer;
use crate::layer::listing::Kind;
use crate::layer::writer::Layer;

/// Where a [`FileCopy`] takes its files from. No path or link leads out of it.
///
/// ```
/// let from = cohab_images::CopyFrom::Context { path: "app".into(), ignore: "**/*.pyc".into() };
/// assert!(!matches!(from, cohab_images::CopyFrom::Image(_)));
/// ```
#[derive(Clone, Debug)]
pub enum CopyFrom {
    /// A directory of this machine. Its files count as root's.
    Context {
        /// The directory.
        path: PathBuf,
        /// What to leave out, as the text of a `.dockerignore` file.
        ignore: String,
    },
    /// An image. Its files keep their owners.
    Image(Image),
}

/// Files to add to an image, by the rules of a Dockerfile's `COPY`.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (directory, context) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// use cohab_images::{CopyFrom, FileCopy, Store};
///
/// std::fs::write(context.path().join("motd"), "hello")?;
/// let from = CopyFrom::Context { path: context.path().into(), ignore: String::new() };
/// let mut copy = FileCopy::new(from, "/etc/");
/// copy.sources.push("m*".into());
///
/// let store = Store::new(directory.path());
/// let empty = store.configure(None, Default::default()).await?;
/// let image = store.copy(&empty, copy, false).await?;
/// assert_eq!(std::fs::read(image.layers()[0].join("etc/motd"))?, b"hello");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileCopy {
    /// Where `sources` are.
    pub from: CopyFrom,
    /// Paths, which may have wildcards. Of a directory, the contents are copied.
    pub sources: Vec<String>,
    /// Further files, each as its name and its text.
    pub documents: Vec<(String, String)>,
    /// An absolute path. If it ends in a slash it is a directory, which is made if it is missing.
    pub destination: String,
    /// The owner of what is copied or made, as `USER[:GROUP]`.
    pub chown: Option<String>,
    /// The mode of what is copied, as `chmod` takes it.
    pub chmod: Option<String>,
    /// Whether a source that is a tar archive is unpacked.
    pub unpacks: bool,
}

impl FileCopy {
    /// A copy that has no sources yet.
    pub fn new(from: CopyFrom, destination: impl Into<String>) -> Self {
        Self {
            from,
            sources: Vec::new(),
            documents: Vec::new(),
            destination: destination.into(),
            chown: None,
            chmod: None,
            unpacks: false,
        }
    }

    /// The cache's key for this copy into `base`, of the files that `files` identifies.
    pub(crate) fn key(&self, base: &Image, files: &impl serde::Serialize) -> String {
        let how = (&self.destination, &self.chown, &self.chmod, self.unpacks);
        serde_json::json!(["copy 1", base.digest(), files, self.documents, how]).to_string()
    }

    pub(crate) fn select(&self, importer: Importer) -> Result<Selection> {
        let Importer { layout, job } = importer;
        match &self.from {
            _ if self.sources.is_empty() => Ok(Selection(Vec::new())),
            CopyFrom::Context { path, ignore } => {
                let origin = match ignore.is_empty() {
                    true => "the context",
                    false => "the context, or .dockerignore leaves it out",
                };
                Selection::of(
                    &Context::open(layout, path, ignore)?,
                    &self.sources,
                    origin,
                    job,
                )
            }
            CopyFrom::Image(image) => {
                let files = ImageFiles::read(layout, image)?;
                Selection::of(&files, &self.sources, "that image", job)
            }
        }
    }

    pub(crate) fn layer(
        &self,
        importer: Importer,
        base: &Image,
        files: &Selection,
    ) -> Result<Layer> {
        let base = ImageFiles::read(importer.layout, base)?;
        let mut plan = Plan::new(importer, base, self.chown.as_deref(), self.chmod.as_deref())?;
        let to = below_root(&self.destination);
        if self.destination.ends_with('/') {
            plan.make_directories(&to)?;
        }
        let is_alone = files.0.len() + self.documents.len() == 1;
        for selected in &files.0 {
            match selected {
                Selected::Directory(contents) => {
                    let to = plan.make_directories(&to)?;
                    for (path, node) in contents {
                        plan.add(&to.join(path), node.clone(), None)?;
                    }
                }
                Selected::File(name, node) => {
                    let place = |error: Error| error.context(quote(name));
                    if !(self.unpacks && unpack(node, &to, &mut plan).map_err(place)?) {
                        let path = file_path(&plan, &to, name.as_ref(), is_alone)?;
                        plan.add(&path, node.clone(), None)?;
                    }
                }
            }
        }
        for (name, text) in &self.documents {
            let path = file_path(&plan, &to, &below_root(name), is_alone)?;
            let spooled = plan.spool(text.as_bytes())?;
            plan.add(&path, new_node(Kind::File, 0o644), Some(spooled))?;
        }
        plan.write()
    }
}

/// Unpacks `node` if it is an archive, and says whether it was.
fn unpack(node: &Node, to: &Path, plan: &mut Plan) -> Result<bool> {
    let Some(listed) = &node.content else {
        return Ok(false);
    };
    listed.read(|mut file| {
        if !is_archive(file) {
            return Ok(false);
        }
        file.rewind().map_err(Error::reading)?;
        archive::unpack(file, to, plan).map(|()| true)
    })
}

/// Where the file `name` goes: into `to` if that is a directory, and else in its place.
fn file_path(plan: &Plan, to: &Path, name: &Path, is_alone: bool) -> Result<PathBuf> {
    match plan.resolve(to)? {
        (real, Some(node)) if node.is_directory() => Ok(real.join(name)),
        (real, _) if is_alone => Ok(real),
        _ => Err(Error::invalid(
            "with several sources, the destination must be a directory, and end with `/`",
        )),
    }
}
