//! An error's body. Servers differ in where they put its message and its code.

use std::io::Read;

use cohab_guest::http::Body;
use serde_json::Value;

use crate::progress::one_line;

const LONGEST_ERROR: u64 = 64 * 1024;

/// Servers share no error code for a full context, so these phrases identify one.
const FULL_CONTEXT_PHRASES: [&str; 18] = [
    // OpenAI, and Azure.
    "context_length_exceeded",
    "exceed the configured limit",
    // vLLM, SGLang, llama.cpp, LM Studio, Mistral, DeepSeek, Together, OpenRouter and MiniMax.
    "context length",
    "context size",
    "context window",
    "maximum model length",
    "maximum allowed input length",
    // Anthropic.
    "prompt is too long",
    "context limit",
    // Bedrock.
    "input is too long",
    "too many input tokens",
    // Gemini.
    "exceeds the maximum number of tokens",
    // xAI.
    "maximum prompt length",
    // Groq and Cerebras.
    "reduce the length of the messages",
    // Kimi.
    "exceeded model token limit",
    // GitHub Copilot.
    "prompt token count of",
    // Hugging Face's text-generation-inference.
    "`inputs` tokens + `max_new_tokens`",
    // Cohere.
    "too many tokens: ",
];

pub struct ServerError {
    pub message: String,
    pub status: Option<u64>,
    lowercase_body: String,
}

impl ServerError {
    pub fn read(body: Body) -> Self {
        let mut bytes = Vec::new();
        // The status already shows the failure. The body only explains it, so part of it is enough.
        let _ = body.take(LONGEST_ERROR).read_to_end(&mut bytes);
        let json = serde_json::from_slice(&bytes);
        Self::from_json(&json.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()))
    }

    pub fn from_json(body: &Value) -> Self {
        let mut message = message_of(body);
        // OpenRouter says only "Provider returned error", and passes the provider's body on.
        let mut places = ["/error/metadata/raw", "/metadata/raw"].into_iter();
        if let Some(raw) = places.find_map(|place| body.pointer(place)) {
            let parsed = raw.as_str().and_then(|raw| serde_json::from_str(raw).ok());
            message = format!("{message}: {}", message_of(parsed.as_ref().unwrap_or(raw)));
        }
        Self {
            message,
            status: body["code"].as_u64(),
            lowercase_body: body.to_string().to_lowercase(),
        }
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        (phrases.iter()).any(|phrase| self.lowercase_body.contains(phrase))
    }

    pub fn is_context_full(&self) -> bool {
        // pydantic's errors, which have a `loc`, quote the prompt and so could match by accident.
        self.mentions(&FULL_CONTEXT_PHRASES) && !self.mentions(&["\"loc\":", "'loc':"])
    }
}

fn message_of(body: &Value) -> String {
    let places = [
        "/error/message",
        "/0/error/message",
        "/message",
        "/error",
        "/detail",
        "",
    ];
    let message = places
        .iter()
        .find_map(|place| body.pointer(place)?.as_str());
    match message.map_or_else(|| one_line(&body.to_string()), one_line) {
        blank if blank.is_empty() => "(no explanation)".into(),
        message => message,
    }
}
