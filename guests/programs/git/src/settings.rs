//! The configuration, with what `git -c` and the environment put above its files.

use std::env;
use std::path::PathBuf;

use git2::{Config, ConfigLevel};

use crate::failure::Result;
use crate::output::text;
use crate::system::{raw, set_variable};

fn override_count() -> usize {
    let count = env::var("GIT_CONFIG_COUNT").ok();
    count.and_then(|count| count.parse().ok()).unwrap_or(0)
}

/// Records `git -c KEY=VALUE` in the environment, where hooks find it too.
pub fn add_override(setting: &str) {
    let (key, value) = setting.split_once('=').unwrap_or((setting, "true"));
    let count = override_count();
    set_variable(&format!("GIT_CONFIG_KEY_{count}"), key);
    set_variable(&format!("GIT_CONFIG_VALUE_{count}"), value);
    set_variable("GIT_CONFIG_COUNT", &count.saturating_add(1).to_string());
}

pub fn apply_overrides(config: &mut Config) -> Result {
    let escape = |text: &str| {
        let text = text.replace('\\', "\\\\").replace('"', "\\\"");
        text.replace('\n', "\\n")
    };
    let mut file = String::new();
    for index in 0..override_count() {
        let variable = |kind| env::var(format!("GIT_CONFIG_{kind}_{index}"));
        let (Ok(key), Ok(value)) = (variable("KEY"), variable("VALUE")) else {
            fatal!("missing config key or value GIT_CONFIG_KEY_{index}");
        };
        let Some((section, name)) = key.rsplit_once('.') else {
            fatal!("key does not contain a section: {key}");
        };
        let section = match section.split_once('.') {
            Some((section, subsection)) => format!("{section} \"{}\"", escape(subsection)),
            None => section.to_owned(),
        };
        file += &format!("[{section}]\n{name} = \"{}\"\n", escape(&value));
    }
    if !file.is_empty() {
        raw::override_config(config, &file)?;
    }
    Ok(())
}

pub fn global_file() -> Result<PathBuf> {
    match (env::var_os("GIT_CONFIG_GLOBAL"), env::var_os("HOME")) {
        (Some(file), _) => Ok(file.into()),
        (None, Some(home)) => Ok(PathBuf::from(home).join(".gitconfig")),
        (None, None) => fatal!("$HOME not set"),
    }
}

pub fn outside_repository() -> Result<Config> {
    let mut config = Config::open_default()?;
    if env::var_os("GIT_CONFIG_GLOBAL").is_some() {
        config.add_file(&global_file()?, ConfigLevel::Global, true)?;
    }
    apply_overrides(&mut config)?;
    Ok(config)
}

/// Every value of a key, from the lowest precedence to the highest.
pub fn values(config: &Config, key: &str) -> Result<Vec<String>> {
    let mut values = Vec::new();
    let entries = config.multivar(key, None)?;
    entries.for_each(|entry| match entry.has_value() {
        true => values.push(text(entry.value_bytes())),
        false => values.push(String::new()),
    })?;
    Ok(values)
}
