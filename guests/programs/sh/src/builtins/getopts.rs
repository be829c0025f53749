//! `getopts`

use crate::state::{Exec, Shell, Unwind};

pub async fn run(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let [letters, name, words @ ..] = arguments else {
        return Err(Unwind::usage("usage: getopts optstring name [arg ...]"));
    };
    let words = if words.is_empty() {
        shell.arguments.clone()
    } else {
        words.into()
    };
    let mut index = shell
        .variables
        .text("OPTIND")
        .and_then(|text| text.parse().ok())
        .unwrap_or(1_usize)
        .max(1);
    let word = words.get(index - 1).map_or("", String::as_str);
    let offset = shell.option_offset.max(1);
    let rest = word
        .get(offset..)
        .filter(|_| word.starts_with('-') && word != "--");
    let Some(letter) = rest.and_then(|rest| rest.chars().next()) else {
        shell.store("OPTIND", &(index + usize::from(word == "--")).to_string())?;
        shell.store(name, "?")?;
        return Ok(1);
    };
    let mut rest = &word[offset + letter.len_utf8()..];
    let is_known = letter != ':' && letters.contains(letter);
    let takes_value = is_known && letters.contains(&format!("{letter}:"));
    let mut value = None;
    if takes_value && rest.is_empty() {
        value = words.get(index).cloned();
        index += usize::from(value.is_some());
    } else if takes_value {
        value = Some(std::mem::take(&mut rest).to_owned());
    }
    shell.store(
        "OPTIND",
        &(index + usize::from(rest.is_empty())).to_string(),
    )?;
    shell.option_offset = if rest.is_empty() {
        0
    } else {
        word.len() - rest.len()
    };

    let mut found = letter;
    if !is_known || (takes_value && value.is_none()) {
        let is_silent = letters.starts_with(':');
        found = if is_silent && is_known { ':' } else { '?' };
        if is_silent {
            value = Some(letter.into());
        } else if shell.variables.text("OPTERR") != Some("0") {
            let cause = if is_known {
                "option requires an argument"
            } else {
                "illegal option"
            };
            shell
                .print_error(&format!("{}: {cause} -- {letter}\n", shell.name))
                .await;
        }
    }
    match value {
        Some(value) => shell.store("OPTARG", &value)?,
        None => shell.variables.remove("OPTARG"),
    }
    shell.store(name, &found.to_string()).map(|()| 0)
}
