//! `git config`.

use std::path::{Path, PathBuf};

use git2::{Config, ErrorCode};

use crate::args::Args;
use crate::failure::{Failure, Result, succeed_if};
use crate::output::text;
use crate::regex::Syntax;
use crate::repo::Repo;
use crate::settings;

const OPTIONS: &str = "
    global system local file|f= get get-all get-regexp list|l add replace-all unset unset-all
    bool int type= default= name-only";
const ACTIONS: [&str; 8] = [
    "get",
    "get-all",
    "get-regexp",
    "list",
    "add",
    "replace-all",
    "unset",
    "unset-all",
];

pub fn run(words: Vec<String>) -> Result {
    let args = &Args::parse("config", words, &[OPTIONS])?;
    args.allow("type", &["bool", "int"])?;
    let (repo, words) = (Repo::find()?, args.words());
    let (action, operands) = match (args.last_of(&ACTIONS), &words[..]) {
        (Some(action), operands) => (action, operands),
        (None, [action @ ("get" | "set" | "unset" | "list"), operands @ ..]) => (*action, operands),
        (None, [_]) => ("get", &words[..]),
        (None, operands) => ("set", operands),
    };
    let local = || match &repo {
        Some(repo) => Result::Ok(repo.commondir().join("config")),
        None => fatal!("not in a git directory"),
    };
    let file: Option<PathBuf> = match args.last_of(&["global", "system", "local", "file"]) {
        Some("global") => Some(settings::global_file()?),
        Some("system") => Some("/etc/gitconfig".into()),
        Some("local") => Some(local()?),
        _ => args.value("file").map(PathBuf::from),
    };
    if action != "get-regexp" && operands.first().is_some_and(|key| !key.contains('.')) {
        let code = if action.starts_with("get") { 1 } else { 2 };
        exit!(
            code,
            "error: key does not contain a section: {}",
            operands[0]
        );
    }
    if !action.starts_with("get") && action != "list" {
        return write(args, action, operands, &file.map_or_else(local, Ok)?);
    }
    let config = match (file, &repo) {
        (Some(file), _) if action == "list" && !file.exists() => {
            fatal!(
                "unable to read config file '{}': No such file or directory",
                file.display()
            )
        }
        (Some(file), _) => Config::open(&file)?,
        (None, Some(repo)) => repo.config()?,
        (None, None) => settings::outside_repository()?,
    };
    match (action, operands) {
        ("list", []) => list(args, &config, "", '=').map(drop),
        ("get-regexp", [pattern]) => succeed_if(list(args, &config, pattern, ' ')? > 0),
        ("get" | "get-all", [key]) => {
            let mut values =
                settings::values(&config, key).map_err(|failure| failure.with_code(1))?;
            if values.is_empty() {
                values.extend(args.value("default").map(str::to_owned));
            }
            let skipped = if action == "get" {
                values.len().saturating_sub(1)
            } else {
                0
            };
            for value in &values[skipped..] {
                say!("{}", typed(args, value)?);
            }
            succeed_if(!values.is_empty())
        }
        _ => unsupported!("these arguments of git config {action}"),
    }
}

fn typed(args: &Args, value: &str) -> Result<String> {
    Ok(
        match args.value("type").or(args.last_of(&["bool", "int"])) {
            Some("bool") => Config::parse_bool(value)?.to_string(),
            Some(_) => Config::parse_i64(value)?.to_string(),
            None => value.to_owned(),
        },
    )
}

/// Returns how many entries it printed.
fn list(args: &Args, config: &Config, pattern: &str, separator: char) -> Result<usize> {
    let (regex, mut rows) = (Syntax::Extended.compile(&[pattern], true)?, Vec::new());
    config.entries(None)?.for_each(|entry| {
        if regex.is_match(entry.name_bytes()) {
            let value =
                (entry.has_value() && !args.has("name-only")).then(|| text(entry.value_bytes()));
            let value = value.map_or(String::new(), |value| format!("{separator}{value}"));
            rows.push((entry.level() as i32, text(entry.name_bytes()) + &value));
        }
    })?;
    rows.sort_by_key(|(level, _)| *level);
    rows.iter().for_each(|(_, row)| say!("{row}"));
    Ok(rows.len())
}

fn write(args: &Args, action: &str, operands: &[&str], file: &Path) -> Result {
    let mut config = Config::open(file)?;
    let count = |key| settings::values(&config, key).map(|values| values.len());
    let result = match (action, operands) {
        ("set" | "unset", [key, ..]) if count(key)? > 1 => {
            exit!(5, "warning: {key} has multiple values")
        }
        ("set", [key, value]) => config.set_str(key, &typed(args, value)?),
        // No value matches this pattern, so none is replaced.
        ("add", [key, value]) => config.set_multivar(key, "a^", &typed(args, value)?),
        ("replace-all", [key, value]) => {
            let value = typed(args, value)?;
            if count(key)? > 1 {
                config.remove_multivar(key, "^")?;
            }
            config.set_str(key, &value)
        }
        ("unset" | "unset-all", [key]) => config.remove_multivar(key, "^"),
        ("unset-all", [key, pattern]) => config.remove_multivar(key, pattern),
        _ => unsupported!("these arguments of git config {action}"),
    };
    match result {
        Err(error) if error.code() == ErrorCode::NotFound && action.starts_with("unset") => {
            exit!(5, "")
        }
        result => result.map_err(|error| Failure::from(error).with_code(255)),
    }
}
