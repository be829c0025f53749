//! Runs a team's entries in the order that `after` allows.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Barrier;

use super::entry::{Inputs, Member};
use super::loaded::{LoadedTeam, Role};
use super::order::Order;
use super::results::{EntryResults, TeamResult};
use super::stage::Stage;
use super::task::Task;
use super::trace::trace_end;
use crate::error::Result;
use crate::options::RunOptions;
use crate::session::Session;

impl LoadedTeam {
    /// Runs the team on `task` in a new sandbox, and removes that. An entry's failure is part of
    /// the result.
    ///
    /// # Errors
    /// If the sandbox cannot be made, the host is at fault, or a stop is requested.
    pub async fn run(&self, task: &Task, options: &RunOptions) -> Result<TeamResult> {
        let options = options.for_rollout();
        let result = self.run_traced(task, &options).await;
        let ended = result.as_ref().map(|team| (team.status(), team.score()));
        trace_end(&options.trace, ended);
        result
    }

    async fn run_traced(&self, task: &Task, options: &RunOptions) -> Result<TeamResult> {
        let mut spec = self.spec(task)?;
        spec.image = options.stop.guard(self.image(task, None)).await?;
        self.set_up(&mut spec, task, None, options).await?;
        let sandbox = options.stop.guard(self.create(spec, "[sandbox]")).await?;
        let session = Session::new(sandbox, options).await?;
        let stage = Stage::new(session.shared_sandbox());
        session.supervise(self.run_in(&session, &stage, task)).await
    }

    /// Runs every entry, and stops them all.
    pub(crate) async fn run_in(
        &self,
        session: &Session,
        stage: &Stage,
        task: &Task,
    ) -> Result<TeamResult> {
        let entries = &self.team.entries;
        let (mut order, mut ready) = Order::start(entries);
        let mut working = FuturesUnordered::new();
        // Agents that are done, but answer their peers until a dependant starts or the team ends.
        let mut answering = BTreeMap::<usize, Member>::new();
        let mut results = EntryResults::new();
        loop {
            for first in ready.iter().flat_map(|index| &entries[*index].after) {
                if let Some(member) = answering.remove(&first.index) {
                    stop(member, &mut results).await?;
                }
            }
            // After a host fault the result would be discarded, so start nothing more.
            session.check_host()?;
            let together = Arc::new(Barrier::new(ready.len()));
            for index in ready {
                let inputs = Inputs::new(self, index, task, &results);
                working
                    .push(Member::new(self, index, session, stage).work(inputs, together.clone()));
            }
            let Some(member) = working.next().await.transpose()? else {
                break;
            };
            ready = order.finish(member.index);
            // Not part of `work`, which must not hold the output while this loop is not polling it.
            member.show_reply().await;
            if member.role() == Role::Process || member.entry().fork {
                stop(member, &mut results).await?;
            } else {
                answering.insert(member.index, member);
            }
        }
        let mut answering = Vec::from_iter(answering.into_values());
        answering.sort_by_key(|member| member.role() == Role::Peer);
        for member in answering {
            stop(member, &mut results).await?;
        }
        let in_file_order = entries
            .iter()
            .filter_map(|entry| results.swap_remove_entry(&entry.name));
        let judge = self.team.score.as_ref().map(|judge| judge.index);
        Ok(TeamResult::new(in_file_order.collect(), judge))
    }
}

async fn stop(member: Member<'_>, results: &mut EntryResults) -> Result<()> {
    let name = member.entry().name.clone();
    results.insert(name, member.stop().await?);
    Ok(())
}
