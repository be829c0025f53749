//! Builtins that ask what a name would run.

use super::flags::Flags;
use crate::exec::launch::{Location, programs};
use crate::state::{Exec, Shell, Unwind};
use crate::syntax::word::Context;

const KEYWORDS: [&str; 20] = [
    "!", "[[", "]]", "{", "}", "case", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "then", "time", "until", "while",
];

fn path_of(shell: &Shell, name: &str) -> Option<String> {
    shell.locate(name).as_ref().map(Location::path)
}

fn alias_of<'a>(shell: &'a Shell, name: &str) -> Option<&'a String> {
    shell.active_aliases()?.get(name)
}

/// As `type -t` puts it.
fn kind_of(shell: &Shell, name: &str) -> Option<&'static str> {
    match name {
        _ if alias_of(shell, name).is_some() => Some("alias"),
        _ if KEYWORDS.contains(&name) => Some("keyword"),
        _ if shell.functions.contains_key(name) => Some("function"),
        _ if super::find(name).is_some() => Some("builtin"),
        _ => path_of(shell, name).map(|_| "file"),
    }
}

/// `command` and `builtin`
pub async fn command(shell: &mut Shell, own_name: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "pvV")?;
    if flags.has('V') {
        return describe(shell, own_name, flags.operands).await;
    }
    if flags.has('v') {
        let shown = |name: &String| match kind_of(shell, name)? {
            "alias" => Some(super::alias::definition(name, alias_of(shell, name)?)),
            "file" => path_of(shell, name),
            _ => Some(name.clone()),
        };
        let out: String = flags
            .operands
            .iter()
            .filter_map(shown)
            .map(|line| line + "\n")
            .collect();
        return shell.print(&out).await.and(Ok(out.is_empty().into()));
    }
    match flags.operands {
        [] => Ok(0),
        [name, ..] if own_name == "builtin" && super::find(name).is_none() => {
            Err(Unwind::failed(format!("{name}: not a shell builtin")))
        }
        [name, arguments @ ..] => {
            let result = shell.run_builtin_or_program(name, arguments).await;
            shell.report(result).await
        }
    }
}

/// `type`
pub async fn describe(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "apPt")?;
    let (mut out, mut result) = (String::new(), Ok(0));
    for name in flags.operands {
        let path = path_of(shell, name);
        let is_terse = flags.has('t') || flags.has('p') || flags.has('P');
        let kind = if flags.has('P') {
            path.as_ref().map(|_| "file")
        } else {
            kind_of(shell, name)
        };
        let path = path.unwrap_or_default();
        match kind {
            None if is_terse => result = Ok(1),
            None => result = Err(Unwind::failed(format!("{name}: not found"))),
            Some(kind) if flags.has('t') => out += &format!("{kind}\n"),
            Some("file") if is_terse => out += &format!("{path}\n"),
            Some(_) if is_terse => {}
            Some("file") => out += &format!("{name} is {path}\n"),
            Some("alias") => out += &format!("{name} is aliased to `{}'\n", shell.aliases[name]),
            Some("function") => {
                out += &format!(
                    "{name} is a function\n{name} () \n{}\n",
                    shell.functions[name].body_text()
                )
            }
            Some(kind) => out += &format!("{name} is a shell {kind}\n"),
        }
    }
    shell.print(&out).await.and(result)
}

pub async fn hash(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    match Flags::parse(arguments, "r")?
        .operands
        .iter()
        .find(|name| kind_of(shell, name).is_none())
    {
        Some(missing) => Err(Unwind::failed(format!("{missing}: not found"))),
        None => Ok(0),
    }
}

pub async fn which(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let names = Flags::parse(arguments, "a")?.operands;
    let paths: Vec<_> = names
        .iter()
        .filter_map(|name| path_of(shell, name))
        .map(|path| path + "\n")
        .collect();
    shell.print(&paths.concat()).await?;
    Ok((names.is_empty() || paths.len() < names.len()).into())
}

pub async fn compgen(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "A:cevG:W:")?;
    let mut words = Vec::new();
    match flags.value('A') {
        Some("function") => words.extend(shell.functions.keys().cloned()),
        Some(action) => return Err(Unwind::usage(format!("-A {action}: not supported"))),
        None => {}
    }
    if flags.has('c') {
        words.extend(programs());
    }
    let variables = shell.variables.visible().into_iter();
    let wanted =
        variables.filter(|(_, variable)| flags.has('v') || (flags.has('e') && variable.has('x')));
    words.extend(wanted.map(|(name, _)| name.to_owned()));
    words.extend(
        flags
            .value('G')
            .and_then(|pattern| shell.glob(pattern))
            .unwrap_or_default(),
    );
    let list = shell
        .expand_text(flags.value('W').unwrap_or_default(), Context::DoubleQuotes)
        .await?;
    words.extend(list.split_whitespace().map(String::from));
    let prefix = flags.operands.first().map_or("", String::as_str);
    let out: String = words
        .into_iter()
        .filter(|word| word.starts_with(prefix))
        .map(|word| word + "\n")
        .collect();
    shell.print(&out).await.and(Ok(out.is_empty().into()))
}
