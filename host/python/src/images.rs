//! What the adapters need to build a task's Dockerfile and to start its image as Docker would.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cohab::{ImageBuild, ImageConfig};
use pyo3::prelude::*;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Build {
    context: PathBuf,
    file: Option<PathBuf>,
    args: BTreeMap<String, String>,
    target: Option<String>,
    allow: Vec<String>,
    block: Vec<String>,
    ca_files: Vec<PathBuf>,
    proxy: Option<String>,
}

impl Build {
    pub fn into_library(self) -> ImageBuild {
        let mut build = ImageBuild::new(self.context);
        build.file = self.file;
        build.args.extend(self.args);
        build.target = self.target;
        build.network.allow = self.allow;
        build.network.block = self.block;
        build.network.ca = self.ca_files;
        build.network.proxy = self.proxy;
        // The Dockerfile comes with a task.
        build.confined = true;
        build
    }
}

#[derive(IntoPyObject)]
pub struct Config {
    env: BTreeMap<String, String>,
    working_dir: Option<String>,
    user: Option<String>,
    entrypoint: Vec<String>,
    cmd: Vec<String>,
}

impl From<ImageConfig> for Config {
    fn from(config: ImageConfig) -> Self {
        Self {
            env: config.env.into_iter().collect(),
            working_dir: config.working_dir,
            user: config.user,
            entrypoint: config.entrypoint,
            cmd: config.cmd,
        }
    }
}
