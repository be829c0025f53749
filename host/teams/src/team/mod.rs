//! Team files: reading one, filling it in from a task, and running it.

mod content;
mod entry;
mod image;
mod load;
mod loaded;
mod model;
mod order;
mod results;
mod schedule;
mod schema;
mod setup;
mod source;
mod stage;
mod task;
mod template;
mod trace;

pub(crate) use image::{TaskImage, build_text, resolve_confined};
pub use loaded::LoadedTeam;
pub use model::{HarborSettings, Team, names_a_host_file};
pub use results::{EntryResult, Scoring, Status, TeamResult};
pub(crate) use source::parse_toml;
pub(crate) use stage::Stage;
pub use task::Task;
pub(crate) use trace::trace_end;
