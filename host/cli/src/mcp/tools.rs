//! One sandbox's tools, and the dispatch of calls to them.

use std::collections::HashMap;
use std::sync::Arc;

use cohab::Launch;
use cohab_teams::Session;
use cohab_toolbox::{DEFAULT_OUTPUT_LIMIT, Excerpt, ToolResult, parse};
use serde_json::Value;

use super::agents::AgentTool;
use super::catalog::{Catalog, Kind};
use super::faults::Faults;
use super::files::{Contents, Files};
use super::jobs::Jobs;
use super::shell::{Bash, ShellTool, finish};

pub struct Tools {
    catalog: Arc<Catalog>,
    session: Arc<Session>,
    faults: Faults,
    files: Files,
    shell: ShellTool,
    jobs: Jobs,
    agents: HashMap<String, AgentTool>,
}

impl Tools {
    pub fn new(catalog: Arc<Catalog>, session: Arc<Session>, faults: Faults) -> Self {
        let agent = |name: &String| (name.clone(), AgentTool::default());
        Self {
            agents: catalog.agents().map(agent).collect(),
            files: Files::new(session.sandbox().view(), faults.clone()),
            shell: ShellTool::default(),
            jobs: Jobs::default(),
            catalog,
            session,
            faults,
        }
    }

    /// Runs a tool, then checks the sandbox for a new host fault, which a command may have hidden.
    pub async fn call(&self, name: &str, kind: Kind, arguments: Value) -> Result<Contents, String> {
        let fault = || self.session.sandbox().infrastructure_error();
        let was_sound = fault().is_none();
        let result = self.dispatch(name, kind, arguments).await;
        match fault() {
            Some(fault) if was_sound => Err(self.faults.describe(fault)),
            _ => result,
        }
    }

    async fn dispatch(&self, name: &str, kind: Kind, call: Value) -> Result<Contents, String> {
        let (longest, faults) = (self.catalog.longest, &self.faults);
        // Commands truncate their own output as it arrives.
        let text = match kind {
            Kind::Bash => self.bash(parse(call)?).await,
            Kind::Shell => {
                (self
                    .shell
                    .run(self.new_bash(), parse(call)?, longest, faults))
                .await
            }
            Kind::ReadJob => self.jobs.read(parse(call)?, longest).await,
            Kind::StopJob => self.jobs.stop(parse(call)?).await,
            Kind::ReadFile => match self.files.read(parse(call)?).await {
                Ok(Contents::Text(text)) => cut(Ok(text)),
                Ok(image) => return Ok(image),
                Err(problem) => cut(Err(problem)),
            },
            Kind::WriteFile => cut(self.files.write(parse(call)?).await),
            Kind::EditFile => cut(self.files.edit(parse(call)?).await),
            Kind::ListFiles => cut(self.files.list(parse(call)?).await),
            Kind::Agent => {
                let launch = self.launch(name).name(name);
                cut(self.agents[name].ask(launch, parse(call)?, faults).await)
            }
        };
        text.map(Contents::Text)
    }

    async fn bash(&self, call: Bash) -> ToolResult {
        let is_job = call.background == Some(true);
        let start = call.start(self.new_bash(), self.catalog.longest, &self.faults);
        match (is_job, self.catalog.kind("read_job")) {
            (false, _) => finish(start.await?, &self.faults).await,
            (true, Some(Kind::ReadJob)) => self.jobs.start(start, self.faults.clone()).await,
            (true, _) => Err("this server has no `background` jobs".into()),
        }
    }

    fn new_bash(&self) -> Launch {
        self.catalog.user.apply(self.launch("bash"))
    }

    fn launch(&self, program: &str) -> Launch {
        let launch = self.session.sandbox().view().launch(program);
        (self.catalog.secrets.iter()).fold(launch, |launch, name| launch.secret(name))
    }
}

fn cut(result: ToolResult) -> ToolResult {
    let cut = |text: String| Excerpt::of(&text, DEFAULT_OUTPUT_LIMIT);
    result.map(cut).map_err(cut)
}
