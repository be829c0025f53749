//! An agent whose messages a Python function answers.

use std::sync::Arc;

use pyo3::prelude::*;
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::call::{Call, Place};
use crate::caller::Caller;
use crate::guests::Agent;
use crate::runtime::ProcessLocal;
use crate::stopper::{Handle, Target};

const GONE: &str = "the Python function can no longer answer, as its event loop has ended";

#[pyclass(frozen, module = "cohab._cohab")]
pub struct Inbox(ProcessLocal<Arc<Mutex<mpsc::Receiver<Request>>>>);

impl Inbox {
    pub fn open(view: &cohab::View, name: &str) -> cohab::Result<(cohab::Agent, Self)> {
        let (sender, receiver) = mpsc::channel(1);
        let agent = view.host_agent(name, move |message: cohab::Request| {
            let inbox = sender.clone();
            async move {
                let (reply, answer) = oneshot::channel();
                let request = Request {
                    text: message.text,
                    sender: message.sender,
                    caller: ProcessLocal::new(cohab::Caller::current()),
                    reply: ProcessLocal::new(Some(reply)),
                };
                inbox.send(request).await.map_err(|_| GONE)?;
                answer.await.map_err(|_| GONE)?
            }
        })?;
        Ok((
            agent,
            Self(ProcessLocal::new(Arc::new(Mutex::new(receiver)))),
        ))
    }
}

impl Handle for (Agent, Inbox) {
    fn target(&self) -> PyResult<Target> {
        self.0.target()
    }
}

#[pymethods]
impl Inbox {
    /// The next message, or none once the agent has ended. Either way the one before is over.
    fn next(&self) -> PyResult<Call> {
        let inbox = self.0.get()?.clone();
        let next = async move { Ok(inbox.lock().await.recv().await) };
        Ok(Call::new(Place::Here, next))
    }
}

#[pyclass(module = "cohab._cohab")]
pub struct Request {
    #[pyo3(get)]
    text: String,
    #[pyo3(get)]
    sender: Option<String>,
    caller: ProcessLocal<Option<cohab::Caller>>,
    reply: ProcessLocal<Option<oneshot::Sender<Result<String, String>>>>,
}

#[pymethods]
impl Request {
    fn caller(&self) -> PyResult<Option<Caller>> {
        Ok(self
            .caller
            .get()?
            .clone()
            .map(ProcessLocal::new)
            .map(Caller))
    }

    /// Replies with `text`, as an error unless `ok`.
    fn answer(&mut self, text: String, ok: bool) -> PyResult<()> {
        if let Some(reply) = self.reply.get_mut()?.take() {
            // The agent may have been stopped meanwhile.
            let _ = reply.send(if ok { Ok(text) } else { Err(text) });
        }
        Ok(())
    }
}
