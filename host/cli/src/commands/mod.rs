//! One module per subcommand: its arguments, and what it does with them.

pub mod ask;
pub mod compile;
pub mod demo;
pub mod doctor;
pub mod exec;
pub mod image;
mod image_build;
pub mod inspect;
pub mod new;
pub mod run;
