//! Runs syntax trees.

pub mod assign;
mod compound;
mod condition;
pub mod jobs;
pub mod launch;
pub mod processes;
mod redirect;
pub mod regex;
mod script;
mod simple;
mod then;
pub mod traps;

use std::time::Instant;

use brush_parser::ast::{self, AndOr, Command, CompoundCommand, PipelineTimed, SeparatorOperator};

pub use self::then::Then;
use crate::io;
use crate::runtime::{self, Boxed, join_all};
use crate::state::options::Switch;
use crate::state::{Exec, Shell, Unwind};

impl Shell {
    fn run_list<'a>(&'a mut self, list: &'a ast::CompoundList, then: Then) -> Boxed<'a, Exec> {
        Box::pin(async move {
            for (index, ast::CompoundListItem(commands, separator)) in list.0.iter().enumerate() {
                self.status = match separator {
                    SeparatorOperator::Async => self.start_job(commands),
                    SeparatorOperator::Sequence => {
                        self.run_and_or(commands, then.when(index + 1 == list.0.len()))
                            .await?
                    }
                };
            }
            Ok(self.status)
        })
    }

    async fn run_and_or(&mut self, commands: &ast::AndOrList, then: Then) -> Exec {
        let rest = commands.additional.iter().map(|next| match next {
            AndOr::And(pipeline) => (Some(true), pipeline),
            AndOr::Or(pipeline) => (Some(false), pipeline),
        });
        for (index, (needs_success, pipeline)) in [(None, &commands.first)]
            .into_iter()
            .chain(rest)
            .enumerate()
        {
            if needs_success.is_some_and(|success| success != (self.status == 0))
                || self.has(Switch::NoExec)
            {
                continue;
            }
            let is_last = index == commands.additional.len();
            let was_tested = self.is_tested;
            self.is_tested |= !is_last || pipeline.bang;
            let has_sequel = pipeline.bang || pipeline.timed.is_some() || !self.traps.is_empty();
            let then = then.when(is_last && !has_sequel);
            let result = self.run_pipeline(pipeline, then).await;
            let is_tested = std::mem::replace(&mut self.is_tested, was_tested);
            self.status = result?;
            self.handle_signal().await?;
            if self.status != 0 && !is_tested && fails_by_itself(pipeline) {
                Box::pin(self.handle_failure()).await?;
            }
        }
        Ok(self.status)
    }

    async fn run_pipeline(&mut self, pipeline: &ast::Pipeline, then: Then) -> Exec {
        runtime::step().await;
        let started = pipeline
            .timed
            .as_ref()
            .map(|format| (format, Instant::now()));
        let status = match &pipeline.seq[..] {
            [] => 0,
            [command] => {
                let status = self.run_command(command, then).await?;
                if fails_by_itself(pipeline) {
                    self.pipe_status = vec![status];
                }
                status
            }
            stages => {
                let result = Box::pin(self.run_stages(stages, then)).await;
                self.report(result).await?
            }
        };
        if let Some((format, started)) = started {
            let format = match format {
                PipelineTimed::Timed(_) => {
                    self.variables.text("TIMEFORMAT").unwrap_or("\nreal\t%3lR")
                }
                PipelineTimed::TimedWithPosixOutput(_) => "real %2R",
            };
            let report = format_time(format, started.elapsed().as_secs_f64());
            self.print_error(&report).await;
        }
        Ok(if pipeline.bang {
            (status == 0).into()
        } else {
            status
        })
    }

    async fn run_stages(&mut self, stages: &[Command], then: Then) -> Exec {
        let mut subshells: Vec<_> = stages.iter().map(|_| self.subshell()).collect();
        for index in 1..subshells.len() {
            let (reader, writer) = io::pipe()?;
            subshells[index - 1].fds.set(1, writer);
            subshells[index].fds.set(0, reader);
        }
        let own_stage = subshells
            .pop_if(|_| self.has(Switch::LastPipe))
            .zip(stages.last());
        let mut own_result = Ok(0);
        let mut running = Vec::<Boxed<u8>>::new();
        for (mut subshell, stage) in subshells.into_iter().zip(stages) {
            running.push(Box::pin(async move {
                let result = subshell.run_command(stage, Then::End).await;
                subshell.finish(result).await
            }));
        }
        if let Some((mut subshell, stage)) = own_stage {
            let stdin = self.fds.replace(0, subshell.fds.replace(0, None));
            let (shell, result) = (&mut *self, &mut own_result);
            running.push(Box::pin(async move {
                *result = shell.run_command(stage, Then::GoOn).await;
                shell.fds.replace(0, stdin);
                *result.as_ref().unwrap_or(&0)
            }));
        } else if then == Then::End {
            self.fds = io::Fds::default();
        }
        self.pipe_status = join_all(running).await;
        own_result?;
        let mut statuses = self.pipe_status.iter().copied();
        Ok(statuses
            .rfind(|&status| status != 0 || !self.has(Switch::PipeFail))
            .unwrap_or(0))
    }

    fn run_command<'a>(&'a mut self, command: &'a Command, then: Then) -> Boxed<'a, Exec> {
        Box::pin(async move {
            self.notice_renames();
            let (substitutions, mut saved) = (self.substitutions.len(), redirect::Saved::new(then));
            let result = match command {
                Command::Simple(simple) => self.run_simple(simple, &mut saved).await,
                Command::Compound(compound, redirects) => {
                    self.run_redirected(compound, redirects, &mut saved).await
                }
                Command::ExtendedTest(test, redirects) => {
                    self.line = self.line_at(&test.loc);
                    match self.redirect_all(redirects, &mut saved).await {
                        Ok(()) => self.test_extended(&test.expr).await,
                        Err(error) => Err(error),
                    }
                }
                Command::Function(definition) => Ok(self.define(definition)),
            };
            let result = self.report(result).await;
            saved.restore(&mut self.fds);
            if self.substitutions.len() > substitutions {
                Box::pin(self.finish_substitutions(substitutions)).await;
            }
            result
        })
    }

    fn line_at(&self, span: &brush_parser::SourceSpan) -> usize {
        // A trap reports the line that set it off.
        if self.is_in_trap {
            self.line
        } else {
            span.start.line
        }
    }

    /// Prints the message of an error, while the command's own stderr is still in place.
    pub async fn report(&mut self, result: Exec) -> Exec {
        let (message, result) = match result {
            Err(Unwind::Failed(status, message)) => (message, Ok(status)),
            Err(Unwind::Error(message)) => (message, Err(Unwind::Abort)),
            Err(Unwind::Fatal(message)) => (
                message,
                Err(match self.mode {
                    "i" => Unwind::Abort,
                    "c" if self.subshells == 0 && !self.has(Switch::ErrExit) => Unwind::Exit(127),
                    _ => Unwind::Exit(1),
                }),
            ),
            other => return other,
        };
        Box::pin(self.complain(&message)).await;
        result
    }
}

/// WASI has no clock for processor time, so `%U`, `%S` and `%P` are printed as they are.
fn format_time(format: &str, seconds: f64) -> String {
    let mut report = format.replace("%R", "%3R").replace("%lR", "%3lR");
    for places in 0..=3 {
        let long = format!("{}m{:.places$}s", (seconds / 60.0) as u64, seconds % 60.0);
        report = report.replace(&format!("%{places}lR"), &long);
        report = report.replace(&format!("%{places}R"), &format!("{seconds:.places$}"));
    }
    if report.is_empty() {
        report
    } else {
        report + "\n"
    }
}

/// False for a group or a loop: its status comes from an inner command, whose failure has already
/// been handled.
fn fails_by_itself(pipeline: &ast::Pipeline) -> bool {
    match &pipeline.seq[..] {
        [Command::Compound(compound, _)] => {
            matches!(
                compound,
                CompoundCommand::Subshell(_) | CompoundCommand::Arithmetic(_)
            )
        }
        _ => true,
    }
}
