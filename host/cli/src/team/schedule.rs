//! Runs a team's entries in the order that `after` allows.

use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Barrier;

use super::console::Console;
use super::entry::{Inputs, Member};
use super::loaded::{LoadedTeam, Role};
use super::outcome::{Outcome, Reports};
use super::task::Task;
use crate::session::Session;

impl LoadedTeam {
    /// Runs every entry, and stops them all. An entry's failure is part of the outcome.
    pub async fn run(
        &self,
        session: &Session,
        task: &Task,
        console: Option<&Console>,
    ) -> Result<Outcome> {
        let running = self.run_entries(session, task, console);
        match console {
            None => running.await,
            Some(console) => tokio::select! {
                outcome = running => outcome,
                failure = console.broken() => failure,
            },
        }
    }

    async fn run_entries(
        &self,
        session: &Session,
        task: &Task,
        console: Option<&Console>,
    ) -> Result<Outcome> {
        let entries = &self.team.entries;
        let mut waiting: Vec<usize> = (0..entries.len()).collect();
        let mut working = FuturesUnordered::new();
        let mut is_done = vec![false; entries.len()];
        // Agents that are done, but answer their peers until a dependant starts or the team ends.
        let mut answering: Vec<Member> = Vec::new();
        let mut reports = Reports::new();
        loop {
            let after = |index: usize| entries[index].after.iter().map(|(first, _)| *first);
            let ready = waiting.extract_if(.., |index| after(*index).all(|first| is_done[first]));
            let ready: Vec<usize> = ready.collect();
            let needed: Vec<usize> = ready.iter().flat_map(|index| after(*index)).collect();
            let to_stop = answering.extract_if(.., |member| needed.contains(&member.index));
            for member in to_stop.collect::<Vec<_>>() {
                stop(member, &mut reports).await?;
            }
            let together = Arc::new(Barrier::new(ready.len()));
            for index in ready {
                let inputs = Inputs::new(self, index, task, &reports);
                working.push(Member::new(self, index, console).work(
                    session,
                    inputs,
                    together.clone(),
                ));
            }
            let Some(member) = working.next().await.transpose()? else {
                break;
            };
            is_done[member.index] = true;
            // Not part of `work`, which must not hold the console while this loop is not polling it.
            member.show_reply().await;
            if member.role() == Role::Process || member.entry().fork {
                stop(member, &mut reports).await?;
            } else {
                answering.push(member);
            }
        }
        answering.sort_by_key(|member| member.role() == Role::Peer);
        for member in answering {
            stop(member, &mut reports).await?;
        }
        let in_file_order = entries
            .iter()
            .filter_map(|entry| reports.swap_remove_entry(&entry.name));
        let judge = self.team.score.as_ref().map(|(index, _)| *index);
        Ok(Outcome::new(in_file_order.collect(), judge))
    }
}

async fn stop(member: Member<'_>, reports: &mut Reports) -> Result<()> {
    let name = member.entry().name.clone();
    reports.insert(name, member.stop().await?);
    Ok(())
}
