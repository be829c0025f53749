//! Team files: reading one, filling it in from a task, and running it.

mod console;
mod entry;
mod load;
mod loaded;
mod model;
mod outcome;
mod schedule;
mod schema;
mod task;
mod template;

pub use console::Console;
pub use loaded::LoadedTeam;
pub use model::Team;
pub use outcome::{Outcome, Status};
pub use task::Task;
