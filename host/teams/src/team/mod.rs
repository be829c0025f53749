//! Team files: reading one, filling it in from a task, and running it.

mod content;
mod entry;
mod load;
mod loaded;
mod model;
mod order;
mod results;
mod schedule;
mod schema;
mod source;
mod task;
mod template;

pub use loaded::LoadedTeam;
pub use model::Team;
pub use results::{EntryResult, Scoring, Status, TeamResult};
pub use task::Task;
