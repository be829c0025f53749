//! The list of tools, and the way from a call to one of them.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cohab::Launch;
use cohab_teams::Session;
use cohab_toolbox::{
    DEFAULT_OUTPUT_LIMIT, EditFile, Excerpt, ReadFile, ToolResult, WriteFile, parse,
};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use super::agents::AgentTool;
use super::faults::Faults;
use super::files::{Files, ListFiles};
use super::shell::{Bash, Shell};

pub struct Server {
    session: Arc<Session>,
    faults: Faults,
    secrets: Vec<String>,
    tools: Vec<Tool>,
    shell: Shell,
    files: Files,
    agents: Vec<AgentTool>,
}

impl Server {
    pub fn new(
        session: Arc<Session>,
        faults: Faults,
        secrets: Vec<String>,
        shell: Shell,
        agents: Vec<AgentTool>,
    ) -> Result<Self> {
        let reads = ToolAnnotations::new().read_only(true).open_world(false);
        let writes = ToolAnnotations::new().open_world(false);
        let runs = ToolAnnotations::new().open_world(shell.has_network());
        let mut tools = vec![
            tool("bash", &shell.describe(&secrets), Bash::schema(), &runs),
            tool(
                "read_file",
                ReadFile::DESCRIPTION,
                ReadFile::schema(),
                &reads,
            ),
            tool(
                "write_file",
                WriteFile::DESCRIPTION,
                WriteFile::schema(),
                &writes,
            ),
            tool(
                "edit_file",
                EditFile::DESCRIPTION,
                EditFile::schema(),
                &writes,
            ),
            tool(
                "list_files",
                ListFiles::DESCRIPTION,
                ListFiles::schema(),
                &reads,
            ),
        ];
        for agent in &agents {
            tools.push(tool(
                agent.name(),
                &agent.describe(),
                AgentTool::schema(),
                &runs,
            ));
        }
        let mut names = HashSet::new();
        for Tool { name, .. } in &tools {
            ensure!(
                names.insert(name),
                "--program {name}: there is already a tool of that name"
            );
        }
        Ok(Self {
            files: Files::new(session.sandbox().view(), faults.clone()),
            session,
            faults,
            secrets,
            tools,
            shell,
            agents,
        })
    }

    fn launch(&self, program: &str) -> Launch {
        let secrets = self.secrets.iter();
        secrets.fold(
            self.session.sandbox().view().launch(program),
            |launch, name| launch.secret(name),
        )
    }

    /// A command may hide a fault of the host, so the sandbox is asked after each call.
    async fn checked_call(&self, name: &str, arguments: Value) -> ToolResult {
        let fault = || self.session.sandbox().infrastructure_error();
        let was_sound = fault().is_none();
        let result = self.call(name, arguments).await;
        match fault() {
            Some(fault) if was_sound => Err(self.faults.describe(fault)),
            _ => result,
        }
    }

    async fn call(&self, name: &str, arguments: Value) -> ToolResult {
        let result = match name {
            // It cuts its own output as that comes.
            "bash" => {
                return self
                    .shell
                    .run(self.launch("bash"), parse(arguments)?, &self.faults)
                    .await;
            }
            "read_file" => self.files.read(parse(arguments)?).await,
            "write_file" => self.files.write(parse(arguments)?).await,
            "edit_file" => self.files.edit(parse(arguments)?).await,
            "list_files" => self.files.list(parse(arguments)?).await,
            _ => match self.agents.iter().find(|agent| agent.name() == name) {
                Some(agent) => {
                    agent
                        .ask(self.launch(name), parse(arguments)?, &self.faults)
                        .await
                }
                None => Err(format!("there is no tool {name:?}")),
            },
        };
        let cut = |text: String| Excerpt::of(&text, DEFAULT_OUTPUT_LIMIT);
        result.map(cut).map_err(cut)
    }
}

fn tool(name: &str, description: &str, schema: Value, annotations: &ToolAnnotations) -> Tool {
    let schema = schema.as_object().cloned().unwrap_or_default();
    Tool::new(name.to_owned(), description.to_owned(), schema).annotate(annotations.clone())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("cohab", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "These tools all work on the files of one sandbox, and may be called concurrently.",
            )
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default().into();
        // Dropping a call stops its guests.
        let call = self.checked_call(&request.name, arguments);
        let result = context.ct.run_until_cancelled(call).await;
        let result = match result.unwrap_or(Err("cancelled".into())) {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }
}
