//! The agent's settings, all from its own environment.

use std::env;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::str::FromStr;
use std::time::Duration;

use cohab_guest::http::Uri;
use cohab_guest::http::header::HeaderValue;
use serde_json::{Map, Value};

pub const KEY: &str = "OPENAI_API_KEY";
pub const SYSTEM_PROMPT: &str = "SYSTEM_PROMPT";
pub const DELEGATION_DEPTH: &str = "MAX_DELEGATION_DEPTH";
pub const TOTAL_TOKENS: &str = "MAX_TOTAL_TOKENS";
/// Set by the agent that launches a delegate.
pub const IS_DELEGATE: &str = "COHAB_LLM_DELEGATE";

/// The variables that a service's own clients read.
struct Service {
    url_variable: &'static str,
    default_url: &'static str,
    key_variable: &'static str,
}

const OPENAI: Service = Service {
    url_variable: "OPENAI_BASE_URL",
    default_url: "https://api.openai.com/v1",
    key_variable: KEY,
};
const ANTHROPIC: Service = Service {
    url_variable: "ANTHROPIC_BASE_URL",
    default_url: "https://api.anthropic.com",
    key_variable: "ANTHROPIC_API_KEY",
};

pub struct Settings {
    pub server: Server,
    pub tools: ToolSettings,
    pub system_prompt: Option<String>,
    pub max_turns: u32,
    pub max_total_tokens: u64,
    pub compaction: Compaction,
    pub is_delegate: bool,
}

/// When the history is replaced with a summary.
#[derive(Clone, Copy, PartialEq)]
pub enum Compaction {
    Never,
    WhenFull,
    /// At this many tokens, or when the context is full.
    At(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

impl Api {
    fn from_env() -> Result<Self, String> {
        match text("LLM_API").as_deref() {
            None | Some("chat") => Ok(Self::Chat),
            Some("responses") => Ok(Self::Responses),
            Some("messages") => Ok(Self::Messages),
            Some(other) => Err(format!(
                "LLM_API {other:?} is not chat, responses or messages"
            )),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
        }
    }

    fn path(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
        }
    }

    pub fn history_field(self) -> &'static str {
        match self {
            Self::Chat | Self::Messages => "messages",
            Self::Responses => "input",
        }
    }

    pub fn answer_name(self) -> &'static str {
        match self {
            Self::Chat => "a chat completion",
            Self::Responses => "a response of the Responses API",
            Self::Messages => "a message of the Messages API",
        }
    }
}

pub struct Server {
    pub api: Api,
    pub url_variable: &'static str,
    pub endpoint: Uri,
    pub key_variable: String,
    pub key_header: Option<(&'static str, HeaderValue)>,
    pub model: String,
    pub max_output_tokens: Option<NonZeroU64>,
    pub max_retries: Option<u32>,
    pub extra_body: Map<String, Value>,
}

pub struct ToolSettings {
    pub enabled: Vec<Tool>,
    pub key_variable: String,
    pub max_output: usize,
    pub command_timeout: Duration,
    pub has_shell_session: bool,
    pub delegation_depth: u32,
    pub delegate_prompt: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Bash,
    ReadFile,
    WriteFile,
    EditFile,
    AskAgent,
    Delegate,
}

impl Tool {
    const ALL: [Self; 6] = [
        Self::Bash,
        Self::ReadFile,
        Self::WriteFile,
        Self::EditFile,
        Self::AskAgent,
        Self::Delegate,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::ReadFile => "read_file",
            Self::WriteFile => "write_file",
            Self::EditFile => "edit_file",
            Self::AskAgent => "ask_agent",
            Self::Delegate => "delegate",
        }
    }

    /// The one of `tools` that has this name.
    pub fn find(tools: &[Self], name: &str) -> Result<Self, String> {
        let found = tools.iter().find(|tool| tool.name() == name);
        found.copied().ok_or_else(|| {
            let names: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
            format!(
                "there is no tool {name:?}; the tools are [{}]",
                names.join(", ")
            )
        })
    }
}

impl Settings {
    pub fn from_env() -> Result<Self, String> {
        let server = Server::from_env()?;
        Ok(Self {
            tools: ToolSettings::from_env(server.key_variable.clone())?,
            server,
            system_prompt: text(SYSTEM_PROMPT),
            max_turns: positive("MAX_TURNS")?.map_or(50, NonZeroU32::get),
            max_total_tokens: positive(TOTAL_TOKENS)?.map_or(2_000_000, NonZeroU64::get),
            compaction: match text("COMPACT_AT").as_deref() {
                Some("full") => Compaction::WhenFull,
                _ => number::<NonZeroU64>("COMPACT_AT", "`full` or a number of tokens")?
                    .map_or(Compaction::Never, |tokens| Compaction::At(tokens.get())),
            },
            is_delegate: text(IS_DELEGATE).is_some(),
        })
    }
}

impl Server {
    fn from_env() -> Result<Self, String> {
        let api = Api::from_env()?;
        // A gateway may offer the Messages API under its OpenAI address.
        let is_gateway = text(OPENAI.url_variable).is_some()
            && text(ANTHROPIC.url_variable).is_none()
            && text(ANTHROPIC.key_variable).is_none();
        let service = match api {
            Api::Messages if !is_gateway => ANTHROPIC,
            _ => OPENAI,
        };
        let key_variable = match text("OPENAI_API_KEY_NAME") {
            // The value is not shown, in case the key itself was put here.
            Some(name) if text(&name).is_none() => {
                return Err("OPENAI_API_KEY_NAME names no secret or variable of this agent".into());
            }
            Some(name) => name,
            None => service.key_variable.into(),
        };
        let (header, scheme) = match api {
            Api::Chat | Api::Responses => ("authorization", "Bearer "),
            Api::Messages => ("x-api-key", ""),
        };
        let key = text(&key_variable)
            .map(|key| HeaderValue::try_from(format!("{scheme}{key}")))
            .transpose()
            .map_err(|_| format!("{key_variable} has a control character"))?;
        Ok(Self {
            api,
            url_variable: service.url_variable,
            endpoint: endpoint(&service, api)?,
            key_variable,
            key_header: key.map(|key| (header, key)),
            model: text("MODEL").ok_or("MODEL is not set; give it the name of a model")?,
            max_output_tokens: positive("MAX_OUTPUT_TOKENS")?,
            max_retries: count("MAX_RETRIES")?,
            extra_body: extra_body(api)?,
        })
    }
}

impl ToolSettings {
    fn from_env(key_variable: String) -> Result<Self, String> {
        let delegation_depth = count(DELEGATION_DEPTH)?.unwrap_or(2);
        let mut enabled = match env::var("TOOLS") {
            Ok(names) => {
                let chosen = names
                    .split([',', ' '])
                    .filter(|name| !name.is_empty())
                    .map(|name| Tool::find(&Tool::ALL, name))
                    .collect::<Result<Vec<_>, _>>()
                    .map_err(|problem| format!("TOOLS: {problem}"))?;
                Tool::ALL
                    .into_iter()
                    .filter(|tool| chosen.contains(tool))
                    .collect()
            }
            Err(_) => Tool::ALL.to_vec(),
        };
        enabled.retain(|&tool| tool != Tool::Delegate || delegation_depth > 0);
        let timeout = positive("COMMAND_TIMEOUT")?.map_or(120, NonZeroU64::get);
        Ok(Self {
            enabled,
            key_variable,
            max_output: positive("MAX_TOOL_OUTPUT")?
                .map_or(cohab_toolbox::DEFAULT_OUTPUT_LIMIT, NonZeroUsize::get),
            command_timeout: Duration::from_secs(timeout),
            has_shell_session: match text("SHELL_SESSION").as_deref() {
                None | Some("0" | "false") => false,
                Some("1" | "true") => true,
                Some(other) => return Err(format!("SHELL_SESSION {other:?} is not true or false")),
            },
            delegation_depth,
            delegate_prompt: text("DELEGATE_PROMPT"),
        })
    }
}

/// A query, such as Azure's `api-version`, stays at the end.
fn endpoint(service: &Service, api: Api) -> Result<Uri, String> {
    let (variable, path) = (service.url_variable, api.path());
    let base = text(variable).unwrap_or(service.default_url.into());
    let (root, query) = base.split_at(base.find('?').unwrap_or(base.len()));
    let root = root.trim_end_matches('/').trim_end_matches(path);
    // Anthropic's clients add the version themselves.
    let version = match variable == ANTHROPIC.url_variable && !root.ends_with("/v1") {
        true => "/v1",
        false => "",
    };
    format!("{root}{version}{path}{query}")
        .parse::<Uri>()
        .ok()
        .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
        .ok_or_else(|| format!("{variable} {root:?} is not an http:// or https:// URL"))
}

fn extra_body(api: Api) -> Result<Map<String, Value>, String> {
    let fields: Map<_, _> = serde_json::from_str(text("EXTRA_BODY").as_deref().unwrap_or("{}"))
        .map_err(|error| format!("EXTRA_BODY is not a JSON object: {error}"))?;
    match [api.history_field(), "tools", "n"]
        .into_iter()
        .find(|&name| fields.contains_key(name))
    {
        Some(name) => Err(format!("EXTRA_BODY cannot set `{name}`")),
        None => Ok(fields),
    }
}

/// A blank variable counts as unset.
fn text(name: &str) -> Option<String> {
    let value = env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn count(name: &str) -> Result<Option<u32>, String> {
    number(name, "a whole number")
}

fn positive<T: FromStr>(name: &str) -> Result<Option<T>, String> {
    number(name, "a whole number above zero")
}

fn number<T: FromStr>(name: &str, expected: &str) -> Result<Option<T>, String> {
    let parse = |value: String| {
        value
            .parse()
            .map_err(|_| format!("{name} {value:?} is not {expected}"))
    };
    text(name).map(parse).transpose()
}
