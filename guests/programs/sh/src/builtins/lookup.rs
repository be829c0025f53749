//! Builtins that ask what a name would run.

use super::flags::Flags;
use crate::exec::Then;
use crate::exec::launch::{Location, programs};
use crate::state::{DEFAULT_PATH, Exec, Shell, Unwind};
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

/// What `name` can mean other than a file, in lookup order and in the words of `type -t`.
fn own_kinds(shell: &Shell, name: &str) -> impl Iterator<Item = &'static str> + use<> {
    let kinds = [
        ("alias", alias_of(shell, name).is_some()),
        ("keyword", KEYWORDS.contains(&name)),
        ("function", shell.functions.contains_key(name)),
        ("builtin", super::find(name).is_some()),
    ];
    kinds.into_iter().filter(|kind| kind.1).map(|kind| kind.0)
}

fn kind_of(shell: &Shell, name: &str) -> Option<&'static str> {
    (own_kinds(shell, name).next()).or_else(|| path_of(shell, name).map(|_| "file"))
}

/// How many of a name's meanings to show.
fn most(flags: &Flags) -> usize {
    if flags.has('a') { usize::MAX } else { 1 }
}

/// `command` and `builtin`
pub async fn command(shell: &mut Shell, own_name: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, if own_name == "command" { "pvV" } else { "" })?;
    if flags.has('p') {
        let outer = shell.search_path.replace(DEFAULT_PATH);
        let result = run_command(shell, own_name, &flags).await;
        shell.search_path = outer;
        return result;
    }
    run_command(shell, own_name, &flags).await
}

async fn run_command(shell: &mut Shell, own_name: &str, flags: &Flags<'_>) -> Exec {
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
            let result = shell
                .run_builtin_or_program(name, arguments, Then::GoOn)
                .await;
            shell.report(result).await
        }
    }
}

/// `type`
pub async fn describe(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "afpPt")?;
    let (mut out, mut result) = (String::new(), Ok(0));
    let is_terse = flags.has('t') || flags.has('p') || flags.has('P');
    for name in flags.operands {
        let own = own_kinds(shell, name)
            .filter(|&kind| !(flags.has('P') || (flags.has('f') && kind == "function")));
        let files = shell.locate_all(name).map(|found| ("file", found.path()));
        let meanings = own.map(|kind| (kind, String::new())).chain(files);
        let meanings: Vec<_> = meanings.take(most(&flags)).collect();
        match meanings.is_empty() {
            true if is_terse => result = Ok(1),
            true => result = Err(Unwind::failed(format!("{name}: not found"))),
            false => {}
        }
        for (kind, path) in meanings {
            out += &match kind {
                _ if flags.has('t') => format!("{kind}\n"),
                "file" if is_terse => format!("{path}\n"),
                _ if is_terse => continue,
                "file" => format!("{name} is {path}\n"),
                "alias" => format!("{name} is aliased to `{}'\n", shell.aliases[name]),
                "function" => format!(
                    "{name} is a function\n{name} () \n{}\n",
                    shell.functions[name].body_text()
                ),
                _ => format!("{name} is a shell {kind}\n"),
            };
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
    let flags = Flags::parse(arguments, "a")?;
    let (mut out, mut has_failed) = (String::new(), flags.operands.is_empty());
    for name in flags.operands {
        let found = shell.locate_all(name).take(most(&flags));
        let lines: String = found.map(|found| found.path() + "\n").collect();
        has_failed |= lines.is_empty();
        out += &lines;
    }
    shell.print(&out).await.and(Ok(has_failed.into()))
}

pub async fn compgen(shell: &mut Shell, _: &str, arguments: &[String]) -> Exec {
    let flags = Flags::parse(arguments, "A:cevG:W:")?;
    let mut words = Vec::new();
    if let Some(action) = flags.values('A').find(|&action| action != "function") {
        return Err(Unwind::usage(format!("-A {action}: not supported")));
    }
    if flags.has('A') {
        words.extend(shell.functions.keys().cloned());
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
