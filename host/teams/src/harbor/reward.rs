//! The files in which a task's tests leave their result.

use cohab::{FileKind, View};
use indexmap::IndexMap;
use serde_json::Value;

use crate::error::Result;
use crate::text::{excerpt, list};

pub const DIRECTORY: &str = "/logs/verifier";
const JSON: &str = "/logs/verifier/reward.json";
const TEXT: &str = "/logs/verifier/reward.txt";
const LARGEST: u64 = 1 << 20;
/// The name of the reward that is the score.
const MAIN: &str = "reward";

pub type Rewards = IndexMap<String, f64>;

/// Deletes any reward that was there before the tests, whatever the agent made of the directory.
pub async fn clear(view: &View) -> cohab::Result<()> {
    for directory in ["/logs", DIRECTORY] {
        if view.create_dir(directory).await.is_err() {
            view.remove(directory).await?;
            view.create_dir(directory).await?;
        }
    }
    for path in [JSON, TEXT] {
        match view.remove(path).await {
            Err(error) if is_absent(&error) => {}
            removed => removed?,
        }
    }
    Ok(())
}

fn is_absent(error: &cohab::Error) -> bool {
    matches!(error, cohab::Error::Io { cause, .. } if cause.kind() == std::io::ErrorKind::NotFound)
}

/// The rewards, or why there are none. If both files exist, the JSON one counts.
pub async fn read(view: &View) -> Result<Result<Rewards, String>> {
    for (path, parse) in [(JSON, parse_json as fn(&str) -> _), (TEXT, parse_text)] {
        let bytes = match view.metadata(path).await {
            Err(error) if is_absent(&error) => continue,
            Ok(file) if file.kind != FileKind::File || file.size > LARGEST => {
                return Ok(Err(format!("{path} is not a file of at most 1 MiB")));
            }
            Ok(_) => view.read(path).await,
            Err(error) => Err(error),
        };
        return match bytes {
            Ok(bytes) => {
                Ok(parse(&String::from_utf8_lossy(&bytes)).map_err(|why| format!("{path} {why}")))
            }
            Err(error) if error.is_infrastructure() => Err(error.into()),
            Err(error) => Ok(Err(error.to_string())),
        };
    }
    Ok(Err(format!("the tests wrote neither {TEXT} nor {JSON}")))
}

fn parse_text(text: &str) -> Result<Rewards, String> {
    match text.trim().parse::<f64>() {
        Ok(reward) if reward.is_finite() => Ok([(MAIN.to_owned(), reward)].into()),
        _ => Err(format!("holds \"{}\", not a number", excerpt(text, 60))),
    }
}

fn parse_json(text: &str) -> Result<Rewards, String> {
    let number = |(name, value): (String, Value)| {
        Some((name, value.as_f64().or(value.as_bool().map(f64::from))?))
    };
    let object = serde_json::from_str::<IndexMap<String, Value>>(text).ok();
    let rewards = object.and_then(|object| object.into_iter().map(number).collect());
    let rewards = rewards.filter(|rewards: &Rewards| !rewards.is_empty());
    rewards.ok_or_else(|| format!("holds {}, not an object of numbers", excerpt(text, 60)))
}

/// The reward of that name, or else the only one.
pub fn score(rewards: &Rewards) -> Result<f64, String> {
    let only = rewards.values().next().filter(|_| rewards.len() == 1);
    rewards.get(MAIN).or(only).copied().ok_or_else(|| {
        let names = list(rewards.keys().map(String::as_str), ", ");
        format!("none of the rewards ({names}) is named `{MAIN}`")
    })
}
