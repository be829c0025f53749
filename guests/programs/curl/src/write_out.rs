//! `--write-out`, and the facts about a transfer that it prints.

use std::time::Duration;

use cohab_guest::http::HeaderMap;

use crate::failure::Failure;
use crate::files;

#[derive(Default)]
pub struct Report {
    pub url: String,
    pub effective_url: String,
    pub redirect_url: String,
    pub method: String,
    pub filename: String,
    /// Zero until a response comes.
    pub status: u16,
    pub headers: HeaderMap,
    pub redirects: i64,
    pub downloaded: u64,
    pub first_byte_time: Duration,
    pub total_time: Duration,
    pub failure: Option<Failure>,
}

impl Report {
    pub fn new(url: &str) -> Self {
        Self {
            url: url.into(),
            effective_url: url.into(),
            ..Self::default()
        }
    }

    pub fn exit_code(&self) -> u8 {
        self.failure.as_ref().map_or(0, |failure| failure.code)
    }

    pub fn header(&self, name: &str) -> Option<String> {
        let value = self.headers.get(name)?;
        Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
    }
}

#[derive(Default)]
pub struct Template(Vec<Piece>);

enum Piece {
    Text(String),
    Variable(fn(&Report) -> String),
    Header(String),
    SwitchTo { stderr: bool },
}

impl Template {
    /// Parses before anything is sent, so that an unknown variable has no side effects.
    pub fn from_argument(argument: String) -> Result<Self, Failure> {
        let from_file = argument.starts_with('@');
        let mut format = files::text_or_file(argument)?;
        if from_file {
            format = format
                .trim_start_matches('\u{feff}')
                .replace(['\r', '\n'], "");
        }
        let mut pieces = Vec::new();
        let mut rest = format.as_str();
        while let Some(first) = rest.chars().next() {
            let braced = |opening| rest.strip_prefix(opening)?.split_once('}');
            let escaped = [("%%", "%"), ("\\n", "\n"), ("\\r", "\r"), ("\\t", "\t")]
                .into_iter()
                .find_map(|(escape, text)| Some((text, rest.strip_prefix(escape)?)));
            let piece;
            (piece, rest) = if let Some((name, after)) = braced("%{") {
                (variable(name)?, after)
            } else if let Some((name, after)) = braced("%header{") {
                (Piece::Header(name.into()), after)
            } else {
                let (text, after) = escaped.unwrap_or(rest.split_at(first.len_utf8()));
                (Piece::Text(text.into()), after)
            };
            pieces.push(piece);
        }
        Ok(Self(pieces))
    }

    pub fn print(&self, report: &Report) {
        let mut to_stderr = false;
        for piece in &self.0 {
            let text = match piece {
                Piece::Text(text) => text.clone(),
                Piece::Variable(value) => value(report),
                Piece::Header(name) => report.header(name).unwrap_or_default(),
                Piece::SwitchTo { stderr } => {
                    to_stderr = *stderr;
                    continue;
                }
            };
            if to_stderr {
                eprint!("{text}");
            } else {
                print!("{text}");
            }
        }
    }
}

fn variable(name: &str) -> Result<Piece, Failure> {
    Ok(Piece::Variable(match name {
        "stdout" | "stderr" => {
            return Ok(Piece::SwitchTo {
                stderr: name == "stderr",
            });
        }
        "content_type" => return Ok(Piece::Header("content-type".into())),
        "http_code" | "response_code" => |report| format!("{:03}", report.status),
        "exitcode" => |report| report.exit_code().to_string(),
        "errormsg" => |report| {
            report
                .failure
                .iter()
                .map(|failure| failure.message.as_str())
                .collect()
        },
        "filename_effective" => |report| report.filename.clone(),
        "method" => |report| report.method.clone(),
        "num_redirects" => |report| report.redirects.to_string(),
        "redirect_url" => |report| report.redirect_url.clone(),
        "size_download" => |report| report.downloaded.to_string(),
        "speed_download" => |report| {
            ((report.downloaded as f64 / report.total_time.as_secs_f64()) as u64).to_string()
        },
        "time_starttransfer" => |report| format!("{:.6}", report.first_byte_time.as_secs_f64()),
        "time_total" => |report| format!("{:.6}", report.total_time.as_secs_f64()),
        "url" => |report| report.url.clone(),
        "url_effective" => |report| report.effective_url.clone(),
        _ => {
            return Err(Failure::usage(format!(
                "option -w: variable '{name}' is not supported"
            )));
        }
    }))
}
