//! What every subcommand gets from the process.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use cohab::{BuildProgress, Host, HostBuilder};
use cohab_teams::{Denials, RunOptions, Stop};
use indicatif::ProgressBar;

use crate::pull_progress::progress_bar;
use crate::terminal;

/// The most guest slots that fit in the address space with room to spare.
const MOST_GUESTS: u32 = 16_384;

#[derive(Clone)]
pub struct Context {
    default_programs_dir: Option<PathBuf>,
    /// Requested by Ctrl-C or SIGTERM.
    stop: Stop,
}

impl Context {
    pub fn new(default_programs_dir: Option<PathBuf>, stop: Stop) -> Self {
        Self {
            default_programs_dir,
            stop,
        }
    }

    /// A host that starts at once, with room for `guests` live guests.
    pub fn host(&self, guests: u64) -> Result<Host> {
        Ok(self.host_builder(guests).pool(false).build()?)
    }

    /// One that takes milliseconds to start, and repays them over many launches.
    pub fn pooled_host(&self, guests: u64) -> Result<Host> {
        Ok(self.host_builder(guests).build()?)
    }

    pub fn host_builder(&self, guests: u64) -> HostBuilder {
        let guests = u32::try_from(guests).unwrap_or(u32::MAX);
        let mut builder = Host::builder()
            .max_guests(guests.clamp(1, MOST_GUESTS))
            .on_image_progress(progress_bar())
            .on_build_progress(|progress| match progress {
                BuildProgress::Step(step) if io::stderr().is_terminal() => terminal::note(step),
                _ => {}
            })
            .on_slow_compile(|name| {
                if io::stderr().is_terminal() {
                    terminal::note(format_args!("compiling {name}; later runs use the cache"));
                }
            });
        if let Some(dir) = &self.default_programs_dir
            && std::env::var_os("COHAB_PROGRAMS_DIR").is_none_or(|dir| dir.is_empty())
        {
            builder = builder.programs_dir(dir);
        }
        // Never from COHAB_PROGRAMS_DIR, which need not be as trusted as this executable.
        let beside_us = || {
            Some(
                std::env::current_exe()
                    .ok()?
                    .with_file_name("cohab-programs"),
            )
        };
        if let Some(dir) = self.default_programs_dir.clone().or_else(beside_us) {
            builder = builder.precompiled_dir(dir.join("precompiled"));
        }
        builder
    }

    /// Runs `work` until it ends or a signal comes.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.stop.guard(work).await
    }

    /// Options for a run that a signal stops, and whose denials are explained above `bar`.
    pub fn run_options(&self, denials: Denials, bar: Option<ProgressBar>) -> RunOptions {
        let mut options = RunOptions::default();
        options.stop = self.stop.child();
        options.on_event = Some(Arc::new(move |event| match (denials.hint(event), &bar) {
            (Some(hint), Some(bar)) => bar.suspend(|| terminal::note(hint)),
            (Some(hint), None) => terminal::note(hint),
            (None, _) => {}
        }));
        options
    }
}
