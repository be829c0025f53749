//! An agent whose answers come from a function of the embedder's.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::agent::{AgentRunner, Response};
use super::exit_status::ExitStatus;
use super::guest::Guest;
use super::mailbox::Request;
use crate::error::Error;

pub(crate) struct HostAgent<F> {
    pub guest: Arc<Guest>,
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
            Err(_) => {
                // The sender may carry on, so the sandbox remembers that the host was at fault.
                let error = Error::trapped(&self.guest.name, "its function panicked");
                let fault = Error::Infrastructure(error.to_string());
                self.guest.shared.faults.record(&fault);
                Err(error.into())
            }
        }
    }
}
