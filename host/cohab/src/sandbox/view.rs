//! A borrow of a sandbox, with an environment of its own.

use std::fmt;
use std::sync::Arc;

use super::guests::{Agent, Output};
use super::launch::Launch;
use super::shell::Shell;
use super::stdio::Stdio;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::files::FileAccess;
use crate::network::Policy;
use crate::state::SandboxState;
use crate::supervisor::Request;
use crate::wasm::ProgramSource;

/// Launches guests and works on files, but cannot close or reconfigure the sandbox. Cheap to clone.
///
/// A view holds no lease. Once the sandbox is closing, its operations fail with [`Error::Closed`].
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let sandbox = cohab::Host::new()?.sandbox().create().await?;
/// let solver = sandbox.view().with_env([("ROLE", "solver")]);
/// solver.exec("sh", ["-c", "echo $ROLE > author"]).await?;
/// assert_eq!(sandbox.view().read("/author").await?, b"solver\n");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct View {
    pub(super) state: Arc<SandboxState>,
    pub(super) env: Arc<Env>,
}

impl View {
    pub(super) fn new(state: Arc<SandboxState>) -> Self {
        let env = Arc::default();
        Self { state, env }
    }

    /// A view whose guests get these variables over the shared ones, in place of this view's.
    #[must_use]
    pub fn with_env(
        &self,
        variables: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let variables = variables
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        Self {
            state: self.state.clone(),
            env: Arc::new(variables.collect()),
        }
    }

    /// This view, if the sandbox has exactly the network policy that its borrower needs.
    ///
    /// # Errors
    /// [`Error::Placement`] if the sandbox's is any other, even a stricter one.
    pub fn require(&self, required: &Policy) -> Result<Self> {
        let actual = self.state.network.policy();
        if required != actual {
            let (required, actual) = (required.to_string(), actual.to_string());
            return Err(Error::Placement { required, actual });
        }
        Ok(self.clone())
    }

    /// Describes a guest to start.
    pub fn launch(&self, program: impl Into<ProgramSource>) -> Launch {
        Launch::new(self.state.clone(), self.env.clone(), program.into())
    }

    /// Starts an agent with the default settings.
    ///
    /// # Errors
    /// Those of [`Launch::agent`].
    pub async fn agent(&self, program: impl Into<ProgramSource>) -> Result<Agent> {
        self.launch(program).agent().await
    }

    /// Opens a [`Shell`] on `bash`, which is the image's if it has one.
    ///
    /// # Errors
    /// Those of [`Launch::shell`].
    pub async fn shell(&self) -> Result<Shell> {
        self.launch("bash").shell().await
    }

    /// Runs a process to its end.
    ///
    /// # Errors
    /// Those of [`Launch::output`]. A nonzero exit code is not one.
    pub async fn exec(
        &self,
        program: impl Into<ProgramSource>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Output> {
        self.launch(program).args(args).output().await
    }

    /// Starts an agent whose answers come from `answer`, one at a time and within the timeout.
    /// Publish it to let guests call back into the embedder. See also [`Caller`](crate::Caller).
    ///
    /// # Errors
    /// [`Error::Closed`], or [`Error::Limit`] if the sandbox is full.
    pub fn host_agent<F, A>(&self, name: &str, answer: F) -> Result<Agent>
    where
        F: FnMut(Request) -> A + Send + 'static,
        A: Future<Output = Result<String, String>> + Send + 'static,
    {
        let handle = self.state.start_host_agent(name, answer)?;
        Ok(Agent::new(handle, Stdio::default()))
    }

    /// Lets guests find `agent` as `name` until it ends. That does not keep it alive.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the name is taken or the agent is another sandbox's; [`Error::Closed`].
    pub fn publish(&self, name: &str, agent: &Agent) -> Result<()> {
        let (handle, supervisor) = (agent.handle(), &self.state.supervisor);
        if !Arc::ptr_eq(&handle.guest().shared, &supervisor.shared) {
            let agent = agent.name();
            return Err(Error::Invalid(format!("{agent} is in another sandbox")));
        }
        supervisor.check_open()?;
        handle.mailbox.publish(&supervisor.published, name)
    }

    pub(super) fn borrow_files(&self, what: &'static str) -> Result<FileAccess> {
        self.state.borrow_files(what)
    }
}

impl fmt::Debug for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("View")
            .field(&self.state.shared().id)
            .finish()
    }
}
