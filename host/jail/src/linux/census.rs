//! The commands that still have a process, by their labels.

use std::io;
use std::sync::{Mutex, PoisonError};

use tokio::sync::watch;

use super::driver::{Link, Progress};
use super::wire::Request;

#[derive(Debug, Default)]
pub struct Census(Mutex<Vec<Member>>);

#[derive(Clone, Debug)]
struct Member {
    id: u64,
    label: String,
    progress: watch::Receiver<Progress>,
}

impl Member {
    fn is_live(&self) -> bool {
        !self.progress.borrow().gone && self.progress.has_changed().is_ok()
    }

    fn has_exited(&self) -> bool {
        self.progress.borrow().exit.is_some()
    }
}

impl Census {
    pub fn add(&self, id: u64, label: String, progress: watch::Receiver<Progress>) {
        let mut members = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        members.retain(Member::is_live);
        members.push(Member {
            id,
            label,
            progress,
        });
    }

    pub fn with_jobs(&self) -> Vec<String> {
        let exited = self.live().into_iter().filter(Member::has_exited);
        exited.map(|member| member.label).collect()
    }

    pub async fn writers(&self, link: &Link) -> io::Result<Vec<String>> {
        let mut labels = Vec::new();
        for member in self.live().into_iter().filter(|it| !it.has_exited()) {
            if link.ask(|id| Request::Writes(id, member.id)).await?.0 != 0 {
                labels.push(member.label);
            }
        }
        Ok(labels)
    }

    fn live(&self) -> Vec<Member> {
        let members = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        members.iter().filter(|it| it.is_live()).cloned().collect()
    }
}
