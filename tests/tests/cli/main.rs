//! The real `cohab` binary, run as a user would run it.

mod ask;
mod bad_input;
mod batches;
mod copying;
mod dockerfiles;
mod doctor;
mod exec;
mod harbor;
mod harbor_set;
mod infrastructure;
mod large_input;
mod network;
mod new;
mod project;
mod resuming;
mod rollouts;
mod setup;
mod stopping;
mod task_files;
mod team_files;
mod teams;
mod with_images;
