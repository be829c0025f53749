//! An agent whose answers come from a function of the embedder's.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::agent::{AgentRunner, Response};
use super::exit_status::ExitStatus;
use super::mailbox::Request;
use crate::error::Error;

pub(crate) struct HostAgent<F> {
    pub name: Arc<str>,
    pub answer: F,
}

impl<F, A> AgentRunner for HostAgent<F>
where
    F: FnMut(Request) -> A + Send + 'static,
    A: Future<Output = Result<String, String>> + Send,
{
    async fn start(&mut self) -> Result<(), ExitStatus> {
        Ok(())
    }

    async fn respond(&mut self, request: Request) -> Result<Response, ExitStatus> {
        let answer = AssertUnwindSafe(async { (self.answer)(request).await });
        match answer.catch_unwind().await {
            Ok(answer) => Ok(answer.into()),
            Err(_) => Err(Error::trapped(&self.name, "its function panicked").into()),
        }
    }
}
