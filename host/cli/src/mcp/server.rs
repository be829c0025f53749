//! The protocol's side of one client: listing tools, calling them, progress and cancellation.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::OnceCell;

use super::catalog::Catalog;
use super::files::Contents;
use super::sandboxes::{Lease, Sandboxes, session_id};
use super::tools::Tools;
use crate::terminal::excerpt;

/// The progress interval. Clients restart a call's timeout at each notification.
const PROGRESS_SECONDS: u32 = 2;

pub struct Server {
    catalog: Arc<Catalog>,
    sandbox: Sandbox,
}

enum Sandbox {
    Given(Arc<Tools>),
    /// Created at the first tool call, because rmcp also makes servers just to query them.
    Own(Arc<Sandboxes>, Box<OnceCell<Lease>>),
}

impl Server {
    pub fn with_sandbox(catalog: Arc<Catalog>, tools: Arc<Tools>) -> Self {
        let sandbox = Sandbox::Given(tools);
        Self { catalog, sandbox }
    }

    pub fn with_own_sandbox(sandboxes: Arc<Sandboxes>) -> Self {
        Self {
            catalog: sandboxes.catalog.clone(),
            sandbox: Sandbox::Own(sandboxes, Box::default()),
        }
    }

    async fn tools(&self, context: &RequestContext<RoleServer>) -> Result<&Tools, String> {
        match &self.sandbox {
            Sandbox::Given(tools) => Ok(tools),
            Sandbox::Own(sandboxes, lease) => {
                let request = context.extensions.get::<http::request::Parts>();
                let id = request.map_or_else(String::new, |request| session_id(&request.headers));
                let lease = lease.get_or_try_init(|| sandboxes.open(id)).await;
                Ok(&lease.map_err(|error| format!("{error:#}"))?.tools)
            }
        }
    }
}

/// Tells a client that has asked for it how long its call has run. This never returns.
async fn report_progress<T>(context: &RequestContext<RoleServer>) -> T {
    if let Some(token) = context.meta.get_progress_token() {
        for seconds in (PROGRESS_SECONDS..u32::MAX).step_by(PROGRESS_SECONDS as usize) {
            tokio::time::sleep(Duration::from_secs(PROGRESS_SECONDS.into())).await;
            let progress = ProgressNotificationParam::new(token.clone(), seconds.into());
            let progress = progress.with_message(format!("running for {seconds} s"));
            // Ignore a failure: if the client has gone, the call is cancelled anyway.
            let _ = context.peer.notify_progress(progress).await;
        }
    }
    std::future::pending().await
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("cohab", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "These tools all work on the files of one sandbox, and may be called concurrently.",
            )
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(match self.sandbox {
            Sandbox::Given(_) => ProtocolVersion::KNOWN_VERSIONS,
            // Later versions have no sessions, so HTTP clients could not be told apart.
            Sandbox::Own(..) => {
                ProtocolVersion::known_up_to(&ProtocolVersion::LATEST_WITH_INITIALIZE)
            }
        })
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.catalog.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let name = &*request.name;
        let Some(kind) = self.catalog.kind(name) else {
            let message = format!("there is no tool {:?}", excerpt(name, 100));
            return Err(ErrorData::invalid_params(message, None));
        };
        let arguments = request.arguments.unwrap_or_default().into();
        // Dropping a call stops its guests.
        let call = async {
            self.tools(&context)
                .await?
                .call(name, kind, arguments)
                .await
        };
        let result = tokio::select! {
            result = call => result,
            () = context.ct.cancelled() => Err("cancelled".into()),
            never = report_progress(&context) => never,
        };
        let result = match result {
            Ok(Contents::Text(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Ok(Contents::Image { bytes, media_type }) => {
                let image = ContentBlock::image(STANDARD.encode(bytes), media_type);
                CallToolResult::success(vec![image])
            }
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        };
        Ok(result.into())
    }
}
